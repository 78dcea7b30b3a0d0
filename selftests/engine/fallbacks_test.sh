#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The bound on fallbacks that every other test relies on can fail, in C and in the shell.
. "$(dirname "$0")/lib/tap.sh"

# Each instruction that is sampled is stepped, in a thread and its children.
with_branches_sampled()
{
	perf record -qB --no-bpf-event -c 1 -e softcount/branches,translate/u -- "$@"
}

c_case_fails_if_it_is_stepped()
{
	local test=("$SELFTESTS/flow_test" -r flow.translate.loops)

	"${test[@]}"
	with_branches_sampled "${test[@]}" > output.txt 2>&1 || true
	expect_match '^# not translated' output.txt
	expect_match '^not ok 1 ' output.txt
	expect_match '^# FAILED: 0 / 1 ' output.txt
}

# The runner needs these lines to find a loose bound.
c_case_prints_its_bounds_and_counts()
{
	"$SELFTESTS/instruction_test" -v translate > output.txt 2>&1
	expect_match '^# may_step \S*_test.c:[0-9]+ compat bound=[0-9]+ count=[1-9]' output.txt
}

# counted32 is 10005 instructions of 32-bit code.
script_case_fails_unless_it_states_reason_and_count()
{
	ONLY='' bash > output.txt 2>&1 <<-END || true
		. "$SELFTESTS/lib/tap.sh"
		. "$SELFTESTS/lib/softpt.sh"
		run() { may_step "\$2" "\$3"; "$PROGS/traced" translate "$PROGS/\$1"; }
		check run counted any 0
		check run counted32 any 0
		check run counted32 compat 10005
		check run counted32 compat 9000
		check run counted32 sample 10005
	END
	cat output.txt
	expect_eq 'ok,not ok,ok,not ok,not ok' "$(grep -Eo '^(not )?ok' output.txt | paste -sd ,)" \
		"the verdicts"
	expect_eq 3 "$(grep -c '^# not translated' output.txt)" "failures for that cause"
	expect_match '^# may_step \S*:[0-9]+ compat bound=10005 count=100[0-9]{2}$' output.txt
}

check c_case_fails_if_it_is_stepped
check c_case_prints_its_bounds_and_counts
check script_case_fails_unless_it_states_reason_and_count
finish
