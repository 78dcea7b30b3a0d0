#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# module.sh KDIR OUTPUT [KBUILD-ARGUMENT]...: build OUTPUT/softpt.ko.
# Kbuild writes next to the sources before Linux 6.13, so it gets a tree of links.
set -euo pipefail
. "$(dirname "$0")/common.sh"

kdir=$1
[ -e "$kdir/include/generated/utsrelease.h" ] ||
	die "no kernel headers in $kdir; install linux-headers-$(uname -r), or set KDIR="
out=$2

# Ubuntu's headers do not depend on the compiler that they call. Those that kernel.sh takes
# from another suite have theirs beside them.
compiler=$(grep -Eosm 1 'gcc-[0-9]+' "$kdir/.config" || echo gcc)
if ! command -v "$compiler" >/dev/null && [ ! -e "$kdir/../../bin/x86_64-linux-gnu-$compiler" ]; then
	# A kernel that was built elsewhere may name one that is not on offer, and call plain gcc.
	"$TOP/tools/deps.sh" - gcc "$compiler" || say "going on without $compiler"
fi

mkdir -p "$out"
find "$out" -type l -lname "$TOP/*" -delete
cp -rsf "$TOP/Kbuild" "$TOP/driver" "$out"
flags=(-s)
[ -z "${V-}" ] || flags=("V=$V")
[[ ${MAKEFLAGS-} == *jobserver* ]] || flags+=("-j${JOBS:-$(nproc)}")
# BTF would need pahole, which unpacked headers do not bring along.
make "${flags[@]}" -C "$kdir" M="$out" CONFIG_DEBUG_INFO_BTF_MODULES= ${W:+"W=$W"} "${@:3}" modules
