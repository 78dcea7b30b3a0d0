#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# build.sh KDIR OUTPUT [KBUILD-ARGUMENT]...: build the tests' own modules in OUTPUT. The
# tests look for them in test-modules/, beside softpt.ko.
# Kbuild writes next to the sources before Linux 6.13, so it gets a tree of links.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
. "$here/../../tools/common.sh"

[ $# -ge 2 ] || die "usage: $0 KDIR OUTPUT [KBUILD-ARGUMENT]..."
kdir=$1
[ -e "$kdir/include/generated/utsrelease.h" ] ||
	die "no kernel headers in $kdir; install linux-headers-$(uname -r), or set KDIR="
mkdir -p "$2"
out=$(realpath "$2")

find "$out" -type l -lname "$here/*" -delete
ln -sf "$here/Kbuild" "$here"/*.c "$out"
flags=(-s)
[ -z "${V-}" ] || flags=("V=$V")
[[ ${MAKEFLAGS-} == *jobserver* ]] || flags+=("-j${JOBS:-$(nproc)}")
# BTF would need pahole, which unpacked headers do not bring along.
make "${flags[@]}" -C "$kdir" M="$out" CONFIG_DEBUG_INFO_BTF_MODULES= ${W:+"W=$W"} "${@:3}" modules
