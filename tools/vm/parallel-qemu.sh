#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Print the path of a QEMU whose emulated CPUs can safely run in parallel.
#
# In old ones, a CPU can keep a translation of code that another has just patched, so
# the guest panics in int3 when a static key flips. On Debian 12 this unpacks the QEMU of
# bookworm-backports into the cache, leaving the machine's apt sources alone.
set -euo pipefail
. "$(dirname "$0")/../common.sh"

backport()
{
	local dir=$1 mirror

	# shellcheck disable=SC2016
	mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Codename: bookworm' |
		sed -n 1p)
	[ -n "$mirror" ] || die "THREADS=multi needs QEMU 8.1 or later; set QEMU=, or THREADS=single"
	mkdir -p "$dir"/apt/{lists/partial,empty}
	echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]" \
		"$mirror bookworm-backports main" >"$dir/apt/sources.list"
	cat >"$dir/apt/config" <<-EOF
		Dir::Etc::SourceList "$dir/apt/sources.list";
		Dir::Etc::SourceParts "$dir/apt/empty";
		Dir::State::Lists "$dir/apt/lists";
		Dir::Cache "$dir/apt";
		APT::Sandbox::User "$(id -un)";
	EOF
	export APT_CONFIG=$dir/apt/config
	apt-get -qq update
	unpack "$dir" qemu-system-x86/bookworm-backports
	rm -r "$dir/apt"
}

if qemu_at_least 8.1 qemu-system-x86_64; then
	echo qemu-system-x86_64
else
	cached qemu backport | sed 's|$|/usr/bin/qemu-system-x86_64|'
fi
