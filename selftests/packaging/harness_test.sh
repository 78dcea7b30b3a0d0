#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: host quick-host
# The runner and the static checks can fail a run. The guests here are mocks.
. "$(dirname "$0")/common.sh"

unset LONG V CPU ICOUNT
export JOBS=2

# Makes this directory a checkout with the real runner, three guests, and no tests. A guest is a
# shell on this machine, which claims to be emulated. GUEST_STATUS is how it ends.
mock_checkout()
{
	mkdir -p tools/vm selftests/{lib,some} build/selftests
	cp "$TOP"/tools/vm/{*.py,run-tests.sh} tools/vm
	cp "$TOP/selftests/lib/parameters.sh" selftests/lib
	cat >tools/vm/guests <<-'END'
		other	quick,ci	other		WHERE=other
		main	quick		quick,default	WHERE=main
		main	ci		slow,default	WHERE=main
	END
	cat >tools/vm/run.sh <<-'END'
		#!/bin/bash
		SOFTPT_ACCEL=tcg SOFTPT_KERNEL=mock bash -c "$1" && exit "${GUEST_STATUS:-0}"
	END
	chmod +x tools/vm/run.sh
}

# mock_test NAME TAGS COMMANDS
mock_test()
{
	[ -e tools ] || mock_checkout
	printf '#!/bin/bash\n%s\n%s\n' "${2:+# tags: $2}" "$3" >"selftests/some/$1_test.sh"
	install "selftests/some/$1_test.sh" build/selftests
}

# mock_script NAME TAGS COMMANDS: with tap.sh.
mock_script()
{
	mock_test "$1" "$2" ". ${TOP@Q}/selftests/lib/tap.sh; $3; finish"
}

# run_ends_with SUMMARY [NAME]...: its status must agree with that. Leaves its output in out.
run_ends_with()
{
	local status=0 expected=1

	tools/vm/test.py "${@:2}" >out 2>&1 || status=$?
	cat out
	[[ $1 != [1-9]*', 0 failed'* ]] || expected=0
	expect_eq "$1, status $expected" "$(tail -n 1 out), status $status" "the summary"
}

# output_gives SUMMARY STATUS LINE...: for a test that prints the lines and exits with STATUS.
output_gives()
{
	mock_test one '' "printf '%s\n' $(printf '%q ' "${@:3}"); exit $2"
	run_ends_with "$1" one
}

each_result_counts_once()
{
	output_gives '2 passed, 0 failed' 0 'ok 1 a' 'ok 2 b'
	output_gives '1 passed, 1 failed' 1 'ok 1 a' 'not ok 2 b'
	output_gives '1 passed, 1 failed' 0 'ok 1 a' 'not ok 2 b'
	output_gives '1 passed, 1 failed' 139 'ok 1 a'
	output_gives '0 passed, 1 failed' 0 ''
	output_gives '0 passed, 1 failed' 0 '1..0'
}

a_skip_must_name_a_condition_that_the_guest_meets()
{
	local condition

	for condition in any tcg '!kvm' '!long' 'linux>=2.6' 'linux<100.0'; do
		output_gives '1 passed, 0 failed, 1 skipped' 0 'ok 1 a' "ok 2 b # SKIP [$condition]"
	done
	for condition in '' ' why' ' why [tcg]' ' ['{kvm,'!tcg','linux<2.6','linux>=100.0'}]; do
		output_gives '1 passed, 1 failed' 0 'ok 1 a' "ok 2 b # SKIP$condition"
	done
	expect_match 'b: undeclared skip: .* traits are .*tcg' out
	LONG=1 PLAN=ci output_gives '1 passed, 1 failed' 0 'ok 1 a' 'ok 2 b # SKIP [!long] slow'
	output_gives '0 passed, 1 failed' 4 '1..0 # SKIP the softpt command is not installed'
}

a_bound_ten_times_too_loose_fails()
{
	local line='# may_step a.c:7 cold'

	output_gives '1 passed, 0 failed' 0 "$line bound=1000 count=100" 'ok 1 a'
	expect_match 'nearly a loose bound' out
	output_gives '1 passed, 1 failed' 0 "$line bound=1001 count=100" 'ok 1 a'
	expect_match "loose bound: a.c:7: may_step allows 1001 steps for 'cold'.* is 100;" out
	# Small counts are noise.
	output_gives '1 passed, 0 failed' 0 "$line bound=500 count=0" 'ok 1 a'
	output_gives '1 passed, 1 failed' 0 "$line bound=501 count=0" 'ok 1 a'
	output_gives '2 passed, 0 failed, 1 skipped' 0 "$line bound=900 count=0" 'ok 1 a (step)' \
		"$line bound=900 count=0" 'ok 2 b # SKIP [any]' 'ok 3 c'
	output_gives '1 passed, 1 failed' 0 "$line bound=900 count=0" 'ok 1 a (translate)'
	# A case that has not run may be the one that needs it.
	ONLY=a run_ends_with '1 passed, 0 failed' one
	output_gives '2 passed, 0 failed' 0 "$line bound=900 count=0" 'ok 1 a' \
		"$line bound=900 count=800" 'ok 2 b'
}

# shellcheck disable=SC2016
tags_choose_guests_and_cases()
{
	local note='note() { echo "$WHERE $*${ENGINE:+ $ENGINE}" >>'${PWD@Q}'/ran; }'

	mock_script plain '' "$note; check note plain"
	mock_script tagged 'slow quick(translate note:b) other(note:a*)' \
		"$note; check note a1; check_engines note b; check note bb"
	run_ends_with '3 passed, 0 failed'
	expect_eq 'main b translate,main plain,other a1' "$(sort ran | paste -sd ,)" "make test"
	rm ran
	PLAN=ci run_ends_with '6 passed, 0 failed'
	expect_eq 'main a1,main b step,main b translate,main bb,main plain,other a1' \
		"$(sort ran | paste -sd ,)" "CI"
	run_ends_with '5 passed, 0 failed' tagged
	GUESTS=other run_ends_with '1 passed, 0 failed'
}

a_wrong_tag_fails()
{
	mock_script one typo 'check true'
	run_ends_with 'softpt: selftests/some/one_test.sh: no guest takes the tag typo; there are:'\
' default other quick slow'
	mock_script one 'quick(typo)' 'check true'
	run_ends_with 'softpt: selftests/some/one_test.sh: the tag quick names typo, which is no'\
' case there'
	mock_script one 'quick(true helper)' 'helper() { :; }; check true'
	run_ends_with '1 passed, 1 failed'
	expect_match 'helper, which its tag names, matches no case' out
}

a_guest_that_dies_takes_only_its_test_along()
{
	# shellcheck disable=SC2016
	mock_test a '' 'echo "ok 1 a"; kill $PPID'
	mock_script b '' 'check true'
	run_ends_with '2 passed, 1 failed'
	expect_match '^FAIL main a: the guest died' out
	GUEST_STATUS=125 run_ends_with '1 passed, 1 failed' b
	echo 'exit 125' | sed '1i #!/bin/sh' >tools/vm/run.sh
	run_ends_with '0 passed, 2 failed' b
	expect_match 'these did not run: b' out
}

only_what_failed_runs_again()
{
	local name

	for name in a b c d e f; do
		mock_script "$name" '' 'check true'
	done
	mock_script g 'default other' "check test \$WHERE = main -o -e ${PWD@Q}/fixed"
	run_ends_with '7 passed, 1 failed'
	run_ends_with '1 passed, 0 failed' a
	FAILED=1 run_ends_with '0 passed, 1 failed'
	touch fixed
	FAILED=1 run_ends_with '1 passed, 0 failed'
	FAILED=1 run_ends_with "softpt: FAILED=1: build/$KERNEL/test.failed lists no such test"
}

a_choice_that_matches_no_case_fails()
{
	mock_script one '' 'check true'
	ONLY=true build/selftests/one_test.sh
	if ONLY=typo build/selftests/one_test.sh; then
		fail "it passed"
	fi
	ONLY=typo ARGS='-t typo' run_ends_with '0 passed, 2 failed'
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
	PLAN=$1 "$TOP/tools/vm/test.py" --list | awk 'NF == 2 { print $2 }' | sort -u >planned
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

check each_result_counts_once
check a_skip_must_name_a_condition_that_the_guest_meets
check a_bound_ten_times_too_loose_fails
check tags_choose_guests_and_cases
check a_wrong_tag_fails
check a_guest_that_dies_takes_only_its_test_along
check only_what_failed_runs_again
check a_choice_that_matches_no_case_fails
check unknown_names_are_refused
check every_test_runs_whole long
check every_test_runs_whole ci
check layers_go_one_way
check new_scripts_are_checked_whatever_their_names
finish
