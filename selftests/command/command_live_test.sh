#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# softpt profile decodes while the program runs, and finds what a report of a recording does.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"
. "$(dirname "$0")/lib/command.sh"

GENERATE=$PROGS/generate

# counts FILE: each call path's and each function's counts in a report of FILE, without the times.
counts()
{
	report 0 "$1"
	sort paths
	softpt report --format=flat --min-percent=0 "$1" | cut -c 7-38,49- | sort
}

# expect_same_counts: softpt.pprof and perf.data are of one run.  Leaves the first's tree in paths.
expect_same_counts()
{
	counts perf.data > recorded
	counts softpt.pprof > profiled
	diff recorded profiled
}

# With a small buffer there are many rounds, and the program waits for the decoder.
a_profile_equals_the_report_of_its_recording()
{
	exits 0 softpt profile --save-trace=perf.data --buffer=16K -- sh -c \
		"$DYNAMIC threads 20 & $CALLGRAPH fork 18; $CALLGRAPH deep 600; wait"
	expect_match 'wrote the profile of [0-9,]+ instructions to softpt.pprof' err
	expect_same_counts
	expect_calls $((4 * 21891)) 'worker(;fib)+'
	expect_calls 8361 'in_child(;fib)+'
}

generated_code_has_the_same_counts()
{
	may_step cold 60
	exits 0 softpt profile --save-trace=perf.data -- \
		"$GENERATE" rewrite flip alias patch family threads
	expect_same_counts
	expect_calls 18 one
	expect_calls 12 two
}

an_attached_profile_has_the_same_counts()
{
	start_server 15
	softpt profile --save-trace=perf.data -p "$server" 2> err &
	wait_until grep -q attached err
	touch go
	wait $!
	expect_same_counts
	expect_calls 1973 'worker(;fib)+'
}

# The map appears some rounds after the first generated code, and the files are gone by the end.
no_trace_and_no_binary_is_needed()
{
	cp "$GENERATE" program
	softpt profile --quiet -- ./program rewrite await named > map &
	wait_until test -e ready
	rm program
	touch go
	wait $!
	rm "$(< map)" ready go map
	expect_eq softpt.pprof "$(ls -A)" "the files that are left"
	report 0 softpt.pprof
	expect_calls 1 'named;(run;)?generated;one'
}

# Lines are read at the end.  The first program lasts until the recorder has opened it.
a_program_may_be_overwritten_once_it_has_run()
{
	cp "$CALLGRAPH" program
	softpt profile --format=lcov --source=/ -o info -- sh -c \
		"./program server 10; cp $PROGS/profiled_static program; ./program threads" &
	wait_until test -e ready
	wait_until sh -c "ls -l /proc/$!/fd | grep -q memfd:softpt"
	touch go
	wait $!
	expect_match '^FNDA:1,run_server$' info
	expect_match '^FNDA:3000,grows$' info
}

a_jitdump_names_code_as_it_is_written()
{
	exits 0 softpt profile --save-trace=perf.data -- "$PROGS/jitdump"
	expect_same_counts
	expect_no_match '\[generated\]' paths
}

other_formats_equal_those_of_a_report()
{
	local format

	for format in lcov callgrind 'folded --inline'; do
		# shellcheck disable=SC2086
		exits 0 softpt profile --save-trace=perf.data --format=$format -o live \
			-- "$PROGS/profiled_static" threads
		# shellcheck disable=SC2086
		exits 0 softpt report --format=$format
		diff out live
	done
	expect_match ';work;grows 15000$' live
}

the_status_is_the_commands_and_the_profile_has_it()
{
	exits 0 softpt profile -o good.pprof -- sh -c 'exit 0'
	refuses 7 'the program exited with status 7' softpt profile -o bad.pprof -- sh -c 'exit 7'
	exits 0 softpt diff --fail-over=50% good.pprof good.pprof
	refuses 3 'exited with status 7' softpt diff --fail-over=50% good.pprof bad.pprof
}

a_terminal_gets_the_top()
{
	script --quiet --return --command "softpt profile -- $CALLGRAPH fib 20" /dev/null > out
	expect_match '^ *[0-9.]+% .* 21,891  fib' out
}

mistakes_run_nothing_and_leave_nothing()
{
	refuses 2 'grows with the run' softpt profile --format=timeline -- touch ran
	refuses 2 'source needs --format=lcov' softpt profile --source=. -- touch ran
	refuses 2 'give either a command or -p' softpt profile
	refuses 125 'cannot create missing/x' softpt profile -o missing/x -- touch ran
	refuses 127 'missing' softpt profile -- ./missing
	expect_eq "err out" "$(find . -mindepth 1 -printf '%P\n' | sort | xargs)" "the files"
}

check a_profile_equals_the_report_of_its_recording
check generated_code_has_the_same_counts
check an_attached_profile_has_the_same_counts
check no_trace_and_no_binary_is_needed
check a_program_may_be_overwritten_once_it_has_run
check a_jitdump_names_code_as_it_is_written
check other_formats_equal_those_of_a_report
check the_status_is_the_commands_and_the_profile_has_it
check a_terminal_gets_the_top
check mistakes_run_nothing_and_leave_nothing
finish
