#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The judges of a run must be able to fail it. Nothing here starts a guest.
. "$(dirname "$0")/common.sh"

# summary_is LINE STATUS TAP-LINE...
summary_is()
{
	local status=0

	printf '%s\n' "${@:3}" >tap
	"$TOP/tools/tap-summary.sh" tap >summary || status=$?
	expect_eq "$1, status $2" "$(tail -n 1 summary), status $status" "summary"
}

summary_counts_each_result_once()
{
	summary_is '2 passed, 0 failed' 0 '# ok 1 a' '# ok 2 b' 'ok 1 program'
	summary_is '1 passed, 1 failed' 1 '# ok 1 a' '# not ok 2 b' 'not ok 1 program'
	summary_is '1 passed, 1 failed' 1 '# ok 1 a' 'not ok 1 crashed'
	summary_is '0 passed, 2 failed' 1 '# not ok 1 a' 'not ok - the guest died'
	summary_is '0 passed, 0 failed' 1 'ok 1 program # EMPTY'
	summary_is '0 passed, 0 failed' 1 ''
}

# skip_is accepted|refused TRAITS PROGRAM REASON
skip_is()
{
	local verdict=('1 passed, 1 failed' 1)

	[ "$1" = refused ] || verdict=('1 passed, 0 failed, 1 skipped' 0)
	summary_is "${verdict[@]}" "# traits: $2" "# selftests: $3" \
		'# ok 1 a' "# ok 2 b # SKIP $4" "ok 1 $3 # 1 s"
}

skip_must_be_listed_for_its_guest_and_test()
{
	local watchpoint='a watchpoint hit during a step crashes a TCG guest'

	skip_is accepted 'tcg intel' debugger_test "$watchpoint"
	skip_is refused 'kvm amd' debugger_test "$watchpoint"
	skip_is refused 'tcg intel' flow_test "$watchpoint"
	skip_is refused 'tcg intel' debugger_test "$watchpoint, they say"
	skip_is refused 'tcg intel' debugger_test ''
	skip_is accepted 'tcg intel' programs_test.sh 'it is slow; set LONG=1'
	skip_is refused 'tcg intel long' programs_test.sh 'it is slow; set LONG=1'
}

# The copy of the summary reads the list beside it.
refusal_shows_the_line_that_would_accept_it()
{
	skip_is refused 'tcg intel' gdb_test.sh 'no (such) [thing]?'
	mkdir tools selftests
	cp "$TOP/tools/tap-summary.sh" tools
	grep -A 1 expected-skips summary | tail -n 1 >selftests/expected-skips
	tools/tap-summary.sh tap
}

# fake_test NAME COMMANDS
fake_test()
{
	printf '#!/bin/bash\n. %q\n%s\n' "$TOP/selftests/lib/tap.sh" "$2" >"$1"
	chmod +x "$1"
}

# run_fails REGEX TEST...
run_fails()
{
	"$TOP/tools/vm/run-tests.sh" "${@:2}" >tap
	if "$TOP/tools/tap-summary.sh" tap >summary; then
		fail "$(cat tap summary)"$'\n'"the run passed"
	fi
	expect_match "$1" summary
}

skip_of_a_whole_program_fails()
{
	fake_test good_test.sh 'check true; finish'
	fake_test absent_test.sh 'echo "1..0 # SKIP the softpt command is not installed"; exit 4'
	run_fails 'absent: unexpected skip: .*not installed' good_test.sh absent_test.sh
}

stale_choice_in_the_plan_fails()
{
	fake_test good_test.sh 'check true; finish'
	fake_test empty_test.sh finish
	run_fails 'ran no case' good_test.sh empty_test.sh
	run_fails 'ran no case' good_test.sh 'good_test.sh ONLY=typo'
	run_fails 'ran no case' good_test.sh 'good_test.sh EXCEPT=true'
	run_fails '-t typo matches no case' 'good_test.sh -t true -t typo'
	expect_no_match '-t true' summary
}

script_fails_by_itself_if_no_case_matches()
{
	fake_test good_test.sh 'check true; finish'
	ONLY=true ./good_test.sh
	if ONLY=typo ./good_test.sh; then
		fail "it passed"
	fi
}

unknown_names_are_refused()
{
	local setting

	for setting in TESTS=typo 'TESTS=flow typo' GUESTS=typo PLAN=typo; do
		if mk test "$setting" 2>err; then
			fail "$setting passed"
		fi
		expect_match "${setting%=*}=typo" err
	done
}

# every_test_runs_whole PLAN
every_test_runs_whole()
{
	find "$TOP/selftests" -name '*_test.c' ! -path '*/unit/*' -o -name '*_test.sh' |
		sed -E 's,.*/,,; s/_test\..*//' | sort >all
	expect_match '^flow$' all
	PLAN=$1 "$TOP/tools/vm/test.sh" --list | awk 'NF == 2 { print $2 }' | sort -u >planned
	expect_eq '' "$(comm -23 all planned)" "tests that no guest runs"
	expect_match '^unit$' planned
}

# object FILE DEFINES [USES]
object()
{
	mkdir -p "$(dirname "$1")"
	printf '.globl %s\n%s: .quad %s\n' "$2" "$2" "${3:-0}" | as -o "$1"
}

# layers_refuse REGEX OBJECT...
layers_refuse()
{
	if "$TOP/tools/layers.sh" "${@:2}" >out; then
		fail "${*:2} passed"
	fi
	expect_match "$1" out
}

layers_go_one_way()
{
	object core/a.o a spt_host_read
	object stats.o stats a
	object mm/b.o spt_host_read stats
	object main.o init stats
	"$TOP/tools/layers.sh" core/a.o stats.o mm/b.o main.o

	object engine/c.o c init
	layers_refuse 'engine/c.o uses init of main.o' engine/c.o main.o
	object compat/d.o d spt_host_read
	layers_refuse 'compat/d.o uses spt_host_read' compat/d.o mm/b.o
	object pmu/e.o e f
	object pmu/f.o f e
	layers_refuse circle pmu/e.o pmu/f.o
	object misc/g.o g a
	layers_refuse 'misc/ is none of the layers' misc/g.o core/a.o
}

# check_refuses CHECK FILE REGEX LINE...
check_refuses()
{
	printf '%s\n' "${@:4}" >"$2"
	if "$TOP/tools/check.sh" "$1" "$PWD/$2" >log 2>&1; then
		fail "$1 passes $2"
	fi
	expect_match "$3" log
}

new_scripts_are_checked_whatever_their_names()
{
	"$TOP/tools/deps.sh" check
	check_refuses shellcheck shell SC2164 '#!/bin/sh' 'cd /tmp'
	check_refuses flake8 python F401 '#!/usr/bin/env python3' 'import os'
	check_refuses mypy new.py no-untyped-def 'def f(x):' '    return x'
}

check summary_counts_each_result_once
check skip_must_be_listed_for_its_guest_and_test
check refusal_shows_the_line_that_would_accept_it
check skip_of_a_whole_program_fails
check stale_choice_in_the_plan_fails
check script_fails_by_itself_if_no_case_matches
check unknown_names_are_refused
check every_test_runs_whole long
check every_test_runs_whole ci
check layers_go_one_way
check new_scripts_are_checked_whatever_their_names
finish
