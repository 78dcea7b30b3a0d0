#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The Debian packages.
. "$(dirname "$0")/common.sh"

debs=$TOP/build/deb

packages_build()
{
	mk deb >log
	expect_match 'softpt-dkms_.*_all\.deb' log
	expect_match 'softpt-tools_.*_amd64\.deb' log
	expect_match 'libsoftpt0_.*_amd64\.deb' log
	expect_match 'libsoftpt-dev_.*_amd64\.deb' log
}

packages_are_lintian_clean()
{
	lintian --fail-on error,warning "$debs"/*.changes
}

# The compiler takes many minutes on an emulated CPU. So unless LONG is set, the host
# compiles the package's source, and DKMS in the guest does everything else.
packages_install_trace_and_purge()
{
	local built=$debs/module

	if [ -z "${LONG-}" ]; then
		dpkg-deb -x "$debs"/softpt-dkms_*.deb files
		make -s -j"$(nproc)" -C "$(guest_kdir)" M="$(echo "$PWD"/files/usr/src/softpt-*)"
		install -D -t "$built" files/usr/src/softpt-*/softpt.ko
	fi
	mk run LOAD=0 TIMEOUT=3600 CMD='selftests/packaging/deb_guest.sh'
}

check packages_build
check packages_are_lintian_clean
check packages_install_trace_and_purge
finish
