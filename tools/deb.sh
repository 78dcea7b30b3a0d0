#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Build the Debian packages into build/deb, from a copy of the tree.
set -euo pipefail
. "$(dirname "$0")/common.sh"

out=$TOP/build/deb

rm -rf "$out"
mkdir -p "$out/softpt"
(cd "$TOP" && source_files | tar -cf - -T -) | tar -xf - -C "$out/softpt"
unset MAKEFLAGS MAKELEVEL
if ! (cd "$out/softpt" && dpkg-buildpackage --no-sign) >"$out/log" 2>&1; then
	cat "$out/log" >&2
	die "the packages failed to build"
fi
rm -rf "$out/softpt"
ls "${out#"$PWD"/}"/{softpt-dkms,softpt-tools,libsoftpt0,libsoftpt-dev}_*.deb
