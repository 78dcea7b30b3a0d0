#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The harness, on which every other result rests, must not pass a failed guest.
. "$(dirname "$0")/common.sh"

# expect_guest STATUS COMMAND: leaves its output in out and err.
expect_guest()
{
	local status=0

	LOAD=0 LOG=$PWD/console "$TOP/tools/vm/run.sh" "$2" >out 2>err || status=$?
	cat out err
	expect_eq "$1" "$status" "exit status"
}

status_output_and_files_come_back()
{
	at_exit "rm -f ${TOP@Q}/build/from-guest"
	# shellcheck disable=SC2016
	expect_guest 7 'echo "a $HOSTNAME"; echo b >&2; echo c >build/from-guest; sleep 999 & exit 7'
	expect_eq 'a softpt-guest' "$(<out)" "standard output"
	expect_eq b "$(<err)" "standard error"
	expect_eq c "$(<"$TOP/build/from-guest")" "the file"
}

kernel_warning_fails_the_run()
{
	expect_guest 125 'echo "<4>WARNING: made by the test" >/dev/kmsg'
	expect_match 'WARNING: made by the test' err
}

time_out_shows_what_was_running()
{
	TIMEOUT=3 expect_guest 125 'sleep 999'
	expect_match 'timed out after 3 seconds' err
	expect_match 'sleep 999' err
}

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
	summary_is '1 passed, 0 failed, 1 skipped' 0 'ok 1 a' 'ok 2 b # SKIP why'
	summary_is '0 passed, 0 failed' 1 ''
}

check status_output_and_files_come_back
check kernel_warning_fails_the_run
check time_out_shows_what_was_running
check summary_counts_each_result_once
finish
