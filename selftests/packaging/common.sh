# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# For the packaging tests, which run on the host and start their own guests.

. "$(dirname "${BASH_SOURCE[0]}")/../lib/tap.sh"
. "$(dirname "${BASH_SOURCE[0]}")/../../tools/common.sh"

unset MAKEFLAGS MAKELEVEL TESTS ARGS TEST_LOG LOG PLAN GUESTS FAILED
export -n ONLY EXCEPT
export KERNEL=${KERNEL:-newest}

# mk ARGUMENT...: the top-level make.
mk()
{
	make -s -C "$TOP" "$@"
}

# The KDIR of the guest's kernel.
guest_kdir()
{
	"$TOP/tools/vm/kernel.sh" "$KERNEL" | sed 's|$|/build|'
}
