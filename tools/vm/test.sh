#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# test.sh [NAME]...: run the named selftests, or all, and sum up. There are three
# groups: "unit" (on the host), "guest" and "packaging".
set -euo pipefail
. "$(dirname "$0")/../common.sh"

dir=$TOP/build/selftests
log=${TEST_LOG:-$TOP/build/${KERNEL:?}/test.log}
unit='' tests=() packaging=() limit=3600
[ "$KERNEL" != debug ] && [ -z "${LONG-}" ] || limit=21600

# step NAME COMMAND...: a failure counts even if it printed no result.
step()
{
	{ "${@:2}" 2>&1 || echo "not ok - $1 ended with status $?"; } | tee -a "$log"
}

# in_guest REGEX: run those of the selected tests that match.
in_guest()
{
	local names

	names=$(printf '%s\n' "${tests[@]}" | sed -En "/$1/p" | xargs)
	[ -n "$names" ] || return 0
	echo "# guest: KERNEL=$KERNEL CPU=${CPU:-intel} APPEND=${APPEND-}" | tee -a "$log"
	TIMEOUT=${TIMEOUT:-$limit} step "the guest" "$TOP/tools/vm/run.sh" \
		"cd ${dir@Q} && ${TOP@Q}/tools/vm/run-tests.sh $names -- ${ARGS-}"
}

select_tests()
{
	local path found=''

	for path in "$TOP"/selftests/*/*_test.{c,sh}; do
		[[ -e $path && ! $path =~ /(unit|packaging)/[^/]*$ ]] || continue
		path=$(basename "$path" .c)
		# shellcheck disable=SC2254
		case $path in
		$1 | $1.sh | $1_test | $1_test.sh) tests+=("$path"); found=1 ;;
		esac
	done
	[ -n "$found" ] || die "TESTS=$1: no such test in selftests/"
}

[ $# -gt 0 ] || set -- unit guest packaging
for name; do
	case $name in
	unit) unit=1 ;;
	guest) select_tests '*' ;;
	packaging) packaging=("$TOP"/selftests/packaging/*_test.sh) ;;
	*) select_tests "$name" ;;
	esac
done

: >"$log"
if [ -n "$unit" ]; then
	step "the unit tests" make -s -C "$TOP/selftests/unit" O="$TOP/build/unit" run
fi
in_guest .
if [ -z "${CPU-}" ]; then
	# As on most cloud VMs, perf gets no TSC conversion; and on AMD it records no PT.
	CPU=intel APPEND="tsc=unstable ${APPEND-}" in_guest ^clock
	CPU=amd APPEND="tsc=unstable ${APPEND-}" in_guest ^command
fi
for test in "${packaging[@]}"; do
	step "${test#"$TOP"/}" "$test"
done
"$TOP/tools/tap-summary.sh" "$log"
