#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Print the path of a QEMU whose emulated CPUs can safely run in parallel.
#
# In old ones, a CPU can keep a translation of code that another has just patched, so
# the guest panics in int3 when a static key flips. On Debian 12 this unpacks the QEMU of
# bookworm-backports into the cache, leaving the machine's apt sources alone.
set -euo pipefail
. "$(dirname "$0")/../common.sh"
. "$TOP/tools/vm/suite.sh"

backport()
{
	use_suites "$1/apt" bookworm-backports
	unpack "$1" qemu-system-x86
	rm -r "$1/apt"
}

if qemu_at_least 8.1 qemu-system-x86_64; then
	echo qemu-system-x86_64
else
	cached qemu backport | sed 's|$|/usr/bin/qemu-system-x86_64|'
fi
