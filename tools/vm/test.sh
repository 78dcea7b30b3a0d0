#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# test.sh [--list] [NAME]...: run the named selftests, or else those that the file "plan" has
# for this kind of run, in as many guests at once as there are cores, and sum up.
# With --list, print each guest's tests instead.
set -euo pipefail
. "$(dirname "$0")/../common.sh"
. "$TOP/tools/vm/plan.sh"
. "$TOP/tools/vm/selection.sh"

log=$(realpath -m "${TEST_LOG:-$TOP/build/${KERNEL:?}/test.log}")
export TEST_LOG=$log

# How many guests the host has cores and memory for.
workers()
{
	awk -v n="${JOBS:-$(nproc)}" '$1 == "MemAvailable:" {
		fit = int($2 / 2500000)
		print (fit < 1 ? 1 : fit < n ? fit : n)
	}' /proc/meminfo
}

# Print "GUEST COPY" for each guest to start. Copies of main share its tests among them.
queue_guests()
{
	local guest copies copy

	for guest in "${wanted[@]}"; do
		mkdir -p "$work/$guest/taken"
		echo "${settings[$guest]}" >"$work/$guest/settings"
		printf %s "${entries[$guest]}" >"$work/$guest/tests"
		copies=1
		[ "$guest" != main ] || copies=$((($(wc -l <"$work/main/tests") + 3) / 4))
		for ((copy = 1; copy <= copies && copy <= workers; copy++)); do
			echo "$guest $copy"
		done
	done
}

list=''
[ "${1-}" != --list ] || { list=1 && shift; }
read_plan "${PLAN:-$([ -n "${LONG-}" ] && echo long || echo quick)}"
[ $# = 0 ] || narrow_plan "$@"
for guest in ${GUESTS-}; do
	[ -n "${entries[$guest]+set}" ] || die "GUESTS=$guest: this run has only ${guests[*]}"
done
wanted=()
for guest in "${guests[@]}"; do
	! is_wanted "$guest" || wanted+=("$guest")
done
[ ${#wanted[@]} -gt 0 ] || die "no guest of GUESTS=${GUESTS-} runs any of these tests"

if [ -n "$list" ]; then
	for guest in "${wanted[@]}"; do
		printf %s "${entries[$guest]}" | sed -E "s,^([^ ]*/)?([^ .]*)(\.sh)?,$guest \2,; s/_test\>//"
	done
	exit
fi

# In the checkout, which is where a guest can write.
mkdir -p "$TOP/build/$KERNEL"
work=$(mktemp -d "$TOP/build/$KERNEL/test.XXXXXX")
trap 'rm -rf "$work"' EXIT
workers=$(workers)
queue_guests >"$work/queue"
# Guests that run at once would mix their lines.
[[ $workers == 1 || $(wc -l <"$work/queue") == 1 || -n ${ARGS-}${V-} ]] || export BRIEF=1
[ -z "${ARGS-}${V-}" ] || workers=1
status=0
xargs -a "$work/queue" -L 1 -P "$workers" "$TOP/tools/vm/test-guest.sh" "$work" || status=$?

while read -r guest copy; do
	cat "$work/$guest/log.$copy"
done <"$work/queue" >"$log"
[ $status = 0 ] || echo "not ok - the harness ended with status $status" >>"$log"
eval "args=(${ARGS-})"
# shellcheck disable=SC2154
[[ " ${args[*]} " != *' '-[lh]' '* ]] || exit $status
report=$(unmatched_selectors "$log" "${ONLY-}" "${args[@]}")
[ -z "$report" ] || echo "$report" >>"$log"
echo "# $SECONDS s in all; the whole output is in ${log#"$TOP"/}"
"$TOP/tools/tap-summary.sh" "$log"
