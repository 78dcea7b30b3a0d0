#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: icount icount-kernel
# perf's own test_intel_pt.sh, unmodified, under the default engine (both with LONG=1).

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"

readonly UPSTREAM=$SELFTESTS/perf-tests/test_intel_pt.sh
readonly JITDUMP='tracing self-modifying code that uses jitdump'

# The other sub-tests need a hardware counter, or kernel=1.
readonly MUST_PASS=(
	'system-wide sideband'
	'per-thread recording'
	'per-thread (incl. kernel) recording'
	'with MTC and TSC disabled'
	'with branches disabled'
	'with/without CYC'
)

# These skip themselves, because the capability is 0.
readonly MUST_SKIP=('power events' 'with TNT packets disabled' 'with event_trace')

output_of()
{
	awk -v title="--- Test $1 " '
		/^--- / { inside = index($0, title) == 1; next }
		inside' output.txt
}

# last_line_of TITLE: prints the last line of a sub-test's output, which is its verdict.
last_line_of()
{
	output_of "$1" | tail -n 1
}

# Some versions of perf demand a name in each jitdump record, and their own test writes none.
# perf_record_test.sh has the same test with a name.
perf_rejects_its_own_jitdump()
{
	[[ $(output_of "$JITDUMP") == *'unterminated symbol name in code_load record'* ]]
}

time_perf()
{
	local start

	for _ in cold warm; do
		start=${EPOCHREALTIME/./}
		"${PERF_RECORD[@]}" -e dummy:u --per-thread true
		took=$(((${EPOCHREALTIME/./} - start) / 1000))
	done
}

# The script gives perf five seconds to start, and meanwhile keeps five other tasks busy.
need_a_quick_perf()
{
	local took

	can_reload || return 0
	without_module time_perf
	((took < 1500)) || skip "perf takes $took ms here even without the module: too slow for it"
}

applicable_subtests_pass()
{
	local title

	need_intel_pt
	need_tsc_conversion
	need_a_quick_perf
	[[ -z ${ENGINE:-} ]] || set_param engine "$ENGINE"
	HOME=$PWD sh "$UPSTREAM" > output.txt 2>&1 || true
	grep -E '^(--- |OK|SKIP|Fail|Decode|PID)' output.txt
	for title in "${MUST_PASS[@]}"; do
		expect_eq OK "$(last_line_of "$title")" "$title"
	done
	if [[ $(< /sys/module/softpt/parameters/kernel) == Y ]]; then
		expect_eq OK "$(last_line_of 'with kernel trace')" "kernel trace"
		expect_ge "$(statistic kernel_steps)" 10000 "steps in the kernel"
	fi
	perf_rejects_its_own_jitdump || expect_eq OK "$(last_line_of "$JITDUMP")" "$JITDUMP"
	for title in "${MUST_SKIP[@]}"; do
		[[ $(last_line_of "$title") == SKIP:* ]] || fail "$title did not skip"
	done
	if grep -q '^test_pipe' "$UPSTREAM"; then
		expect_eq OK "$(last_line_of 'with pipe mode')" "pipe mode"
	fi
}

hide_kernel_symbols
if [[ -n ${LONG:-} ]]; then
	check_engines applicable_subtests_pass
else
	check applicable_subtests_pass
fi
finish
