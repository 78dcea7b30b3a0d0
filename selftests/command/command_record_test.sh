#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: long quick(translate) cloud quick-cloud(translate threads_are_told_apart)
# softpt record: what it follows, how it ends, and that stock perf reads what it writes.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"
. "$(dirname "$0")/lib/command.sh"

threads_are_told_apart()
{
	record -- "$CALLGRAPH" threads 12
	report 0
	expect_calls $((4 * 465)) fib
	expect_calls 4 'worker;fib'
	expect_clean_trace
	expect_eq "465 465 465 465" \
		"$(awk '/ call .* fib$/ { n[$2]++ } END { for (t in n) print n[t] }' branches.txt | xargs)" \
		"calls of fib in each thread, according to perf"
}

# Nearly all of this trace is packets of several bytes, and it is saved in many pieces.
no_packet_is_cut_in_two()
{
	local churns

	read -ra churns < <(printf 'churn %.0s' {1..40}; echo)
	record -- "$PROGS/puppet_static" "${churns[@]}" > /dev/null
	perf script --itrace=e > errors.txt
	expect_no_match 'instruction trace error' errors.txt
	report 0
	expect_calls 40 'main;churn'
}

follows_fork_and_exec()
{
	record -- "$CALLGRAPH" fork 10
	report 0
	expect_calls 1 'main;run_fork;in_child;fib'
	expect_calls 177 'in_child(;fib)+'
	expect_calls 15 'main;run_fib(;fib)+'
	expect_calls 2 'callgraph;_start'
	expect_perf_agrees
}

attaches_to_old_and_new_threads()
{
	start_server 10
	record -p "$server" &
	wait_until test -e perf.data
	touch go
	wait $!
	report 0
	expect_calls 177 'worker(;fib)+'
	expect_match ';tick;fib$' paths
	expect_perf_agrees
}

# Its program has the path of another one of ours.
attaches_to_a_process_in_a_container()
{
	local inner

	cp "$DYNAMIC" program
	unshare --mount sh -ec "mount --bind $CALLGRAPH program; exec ./program server 10" &
	inner=$!
	at_exit "kill $inner 2> /dev/null"
	wait_until test -e ready
	record --filter=worker --filter="fib@$PWD/program" -p "$inner" &
	wait_until test -e perf.data
	touch go
	wait $!
	report 0
	expect_calls 177 'worker(;fib)+'
	expect_perf_agrees
}

detaches_at_a_signal()
{
	start_server 1
	softpt record -p "$server" &
	wait_until has_bytes perf.data 8000
	kill -TERM $!
	wait $!
	report 0
	expect_match ';tick;fib$' paths
	touch go
	wait "$server"
}

filters_by_function()
{
	record --filter=fib --filter "filter run_fib @ $CALLGRAPH" -- "$CALLGRAPH" fib 10
	report 0
	expect_calls 177 'callgraph;run_fib(;fib)+'
	expect_no_match ';(main|_start)' paths
	expect_perf_agrees
}

filters_by_file()
{
	record --filter='*' -- "$DYNAMIC" signal 5
	report 0
	expect_calls 5 'main;run_signal;handler;leaf'
	expect_calls 5 'main;run_signal;fib'
	expect_no_match 'kill|getpid' paths
}

filters_by_offset()
{
	local start size

	read -r start size _ < <(nm -S "$DYNAMIC" | grep ' spin$')
	record --filter="0x$start/0x$size" -- "$DYNAMIC" spin 100
	report 0
	expect_eq "0 201 0 callgraph_dynam 1 201 201 callgraph_dynam;spin" "$(xargs < paths)" "the tree"
}

stops_at_a_function()
{
	record --filter='stop spin' -- "$CALLGRAPH" spin 100
	report 0
	expect_calls 1 'main;run_spin'
	expect_calls 0 leaf
}

# record_phases ARGUMENT...: lets the program go on once the snapshot that it asks for is saved.
record_phases()
{
	record --snapshot "$@" &
	wait_until softpt report -o out
	touch go
	wait $!
}

snapshots_keep_the_newest_trace()
{
	# On one CPU, so that one buffer gets everything.
	record_phases --buffer=16K -- taskset -c 0 "$CALLGRAPH" phases 500000
	report 0
	expect_calls 1 middle
	expect_calls 1 leaf
	expect_calls 0 early
	expect_clean_trace
	expect_eq "0 1 1" "$(calls_of early) $(calls_of middle) $(calls_of leaf)" "calls that perf sees"
}

overlapping_snapshots_count_once()
{
	record_phases --buffer=256K -- "$CALLGRAPH" phases 10000
	report 0
	expect_calls 1 'run_phases;early'
	expect_calls 1 middle
	expect_calls 1 leaf
}

loss_is_reported_and_tracing_resumes()
{
	softpt record --lossy --buffer=16K -- "$CALLGRAPH" unread 500000 2> warnings &
	at_exit "kill -KILL $! 2> /dev/null"
	wait_until test -e ready
	kill -CONT $!
	wait_until has_bytes perf.data 15000
	touch go
	wait $!
	expect_match 'trace was lost.*--lossy' warnings
	report 3
	expect_match 'trace was lost' err
	expect_no_match corrupt err
	expect_calls 1 leaf
}

a_command_waits_for_the_recorder()
{
	touch go
	softpt record --buffer=16K -- "$CALLGRAPH" unread 500000 &
	at_exit "kill -KILL $! 2> /dev/null"
	wait_until grep -q stopped "/proc/$!/status"
	sleep 0.5
	[[ ! -e ready ]] || fail "the program did not wait"
	kill -CONT $!
	wait $!
	report 0
	expect_eq 1000001 "$(sum 2 'run_unread;spin')" "instructions in spin"
}

a_compact_trace_is_smaller_and_says_the_same()
{
	local before prepared instructions

	before=$(statistic bytes)
	record "$PROGS/fib_static" 20 > /dev/null
	prepared=$(($(statistic bytes) - before))
	report 0
	instructions=$(sum 3 fib)

	before=$(statistic bytes)
	record --compact "$PROGS/fib_static" 20 > /dev/null
	(($(statistic bytes) - before < prepared * 3 / 4)) || fail "not under 3/4 of $prepared bytes"
	report 0
	((instructions > 100000)) || fail "only $instructions instructions"
	expect_eq "$instructions" "$(sum 3 fib)" "instructions in fib"
}

the_engine_can_be_chosen()
{
	local before

	before=$(statistic steps)
	record --engine=translate --filter=spin -- "$CALLGRAPH" spin 20000
	expect_ge 40000 $(($(statistic steps) - before)) "40000 less the steps under translate"
	record --engine=step --filter=spin -- "$CALLGRAPH" spin 20000
	expect_ge $(($(statistic steps) - before)) 40000 "steps under step"
}

passes_on_the_status_and_the_streams()
{
	exits 42 record sh -c 'cat; echo warning >&2; exit 42' <<< input
	expect_eq "input warning" "$(< out) $(< err)" "the command's output"
	exits 139 record sh -c 'kill -SEGV $$'
	report 0
	report 0 perf.data.old
}

# Python gives the recorder a terminal, and types Ctrl-C once it shows progress.
shows_progress_and_survives_ctrl_c()
{
	exits 130 python3 -S - softpt record "$CALLGRAPH" server <<-'EOF'
		import os, pty, signal, sys
		pid, terminal = pty.fork()
		if not pid:
		    signal.signal(signal.SIGINT, signal.SIG_DFL)
		    os.execvp(sys.argv[1], sys.argv[1:])
		shown = b""
		while b"of trace\r" not in shown or not os.path.exists("ready"):
		    shown += os.read(terminal, 4096)
		os.write(terminal, b"\3")
		sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
	EOF
	report 0
	expect_calls 1 'main;run_server'
}

a_killed_recorder_leaves_a_readable_file()
{
	start_server 1
	softpt record -p "$server" &
	wait_until has_report
	kill -KILL $!
	wait $! || expect_eq 137 $? "the recorder's status"
	report 3
	expect_match 'perf.data is partial: its recorder' err
	expect_perf_agrees
}

# Unlike the end of the disk, this limit is met without warning.
a_failed_write_leaves_a_readable_file()
{
	refuses 125 'File too large; tracing has stopped' \
		prlimit --fsize=131072 softpt record "$CALLGRAPH" spin 4000000
	report 3
	expect_match 'perf.data is partial' err
	expect_calls 1 'main;run_spin;spin'
	perf script --itrace=ce -F flags,sym,ip,addr > calls.txt
	expect_match '=> .* spin$' calls.txt
}

works_unprivileged_with_no_locked_memory()
{
	invite_nobody
	set_sysctl perf_event_paranoid 2
	"${NOBODY[@]}" prlimit --memlock=0 ./softpt record ./callgraph threads 10
	report 0
	expect_calls $((4 * 177)) fib
	refuses 125 "exceed the locked-memory limit.*ulimit -l" \
		"${NOBODY[@]}" prlimit --memlock=0 ./softpt record --buffer=64M ./callgraph fib
}

check_engines threads_are_told_apart
check no_packet_is_cut_in_two
check follows_fork_and_exec
check attaches_to_old_and_new_threads
check attaches_to_a_process_in_a_container
check detaches_at_a_signal
check_engines filters_by_function
check filters_by_file
check filters_by_offset
check stops_at_a_function
check snapshots_keep_the_newest_trace
check overlapping_snapshots_count_once
check loss_is_reported_and_tracing_resumes
check a_command_waits_for_the_recorder
check a_compact_trace_is_smaller_and_says_the_same
check the_engine_can_be_chosen
check passes_on_the_status_and_the_streams
check shows_progress_and_survives_ctrl_c
check a_killed_recorder_leaves_a_readable_file
check a_failed_write_leaves_a_readable_file
check works_unprivileged_with_no_locked_memory
finish
