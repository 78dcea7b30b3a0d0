#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: host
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

# The compiler takes many minutes on an emulated CPU. So unless LONG is set, DKMS in the guest
# does everything else, with the module that the host has built from the same files.
packages_install_trace_and_purge()
{
	dpkg-deb -x "$debs"/softpt-dkms_*.deb files
	diff "$TOP/Kbuild" files/usr/src/softpt-*/Kbuild
	diff -r "$TOP/driver" files/usr/src/softpt-*/driver
	if [ -z "${LONG-}" ]; then
		mk guest-module
		install -D -t "$debs/module" "$TOP/build/$KERNEL/softpt.ko"
	fi
	mk run LOAD=0 APPEND=mitigations=off TIMEOUT=3600 CMD='selftests/packaging/deb_guest.sh'
}

check packages_build
check packages_are_lintian_clean
check packages_install_trace_and_purge
finish
