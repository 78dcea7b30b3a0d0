#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# machine.sh [ARGUMENT]...: bench.py as in a guest, but with this machine's installed module.
set -euo pipefail
. "$(dirname "$0")/../common.sh"

module=$(modinfo -n softpt) || die "the module is not installed; run: sudo make install"
as_root modprobe softpt
status=0
as_root env SOFTPT_KO="$module" PATH="$TOP/build/tools/softpt:$PATH" \
	"$TOP/tools/bench/bench.py" "$@" || status=$?
# bench.py may leave it unloaded, or with kernel=1, which lets more be traced.
as_root modprobe -r softpt
as_root modprobe softpt
exit "$status"
