#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Print the path of the best QEMU to emulate a CPU with. Debian 12's can give a guest neither
# SMAP nor parallel CPUs, so there the one of bookworm-backports is unpacked into the cache.
set -euo pipefail
. "$(dirname "$0")/../common.sh"
. "$TOP/tools/vm/suite.sh"

backport()
{
	use_suites "$1/apt" bookworm-backports
	unpack "$1" qemu-system-x86
	rm -r "$1/apt"
}

if ! qemu_at_least 10 qemu-system-x86_64 && grep -qsx VERSION_CODENAME=bookworm /etc/os-release; then
	# Not as a condition, under which "set -e" would not hold.
	cached qemu backport >/dev/null &
	if wait $!; then
		echo "$CACHE/qemu/usr/bin/qemu-system-x86_64"
		exit
	fi
	say "going on with the installed QEMU; QEMU=qemu-system-x86_64 chooses it at once"
fi
echo qemu-system-x86_64
