#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: slow quick(a_call_saves_what_led_to_it)
# softpt record --trigger, and stop filters: a recording that ends where it was told to.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"
. "$(dirname "$0")/lib/command.sh"

REQUESTS=$PROGS/requests

expect_no_probes()
{
	expect_no_match softpt_ /sys/kernel/tracing/uprobe_events
}

a_call_saves_what_led_to_it()
{
	exits 0 softpt record --trigger=flush_log -- "$REQUESTS" 60 0
	expect_match '^softpt: snapshot 1: flush_log was called in thread' err
	expect_no_probes
	report 0
	expect_calls 20 'main;request'
	expect_perf_agrees
	exits 0 softpt report --format=timeline
	expect_match '^\{"ph":"i",.*"name":"Trigger: flush_log was called"\}' out
}

# Requests 20, 40 and 60 sleep, in a function that the probed one jumps to.
only_slow_calls_fire()
{
	# The kernel steps the instruction under a probe, and nothing else may be stepped.
	may_step flags 100
	wait=1 "$REQUESTS" 100 1200 &
	at_exit "kill $! 2> /dev/null"
	wait_until test -e ready
	softpt record --trigger=request --slower-than=1.19s --max-snapshots=2 -p $! 2> said &
	wait_until test -e perf.data
	touch go
	wait $!
	expect_eq 2 "$(grep -c 'snapshot [12]: request took' said)" snapshots
	expect_no_probes
	report 0
	expect_calls 40 request
	expect_calls 2 flush_log
	expect_clean_trace
	expect_eq 2 "$(calls_of flush_log)" "calls that perf sees"
}

# Request 10 leaves a row of PSBs with one time, for perf to take the wrong one of.
snapshots_join()
{
	may_step flags 100
	record --trigger=respond --max-snapshots=20 -- "$REQUESTS" 20 0
	report 0
	expect_calls 20 'main;request;parse'
	expect_clean_trace
	expect_eq 20 "$(calls_of parse)" "calls that perf sees"
}

# It has ten times the trace that the buffer holds.
a_slow_call_is_saved_whole()
{
	record --buffer=16K --trigger=main --slower-than=1ns -- "$REQUESTS" 5000 0
	report 0
	expect_calls 5000 'main;request;parse'
	exits 0 softpt report --slowest=main --by=instructions
	expect_match '^main: 1 call$' out
	expect_match ' 5,000 +- +request$' out
}

# It is a grandchild's, among other busy threads, and has more trace than is kept in memory.
a_slow_call_in_a_crowd_is_saved_whole()
{
	local calls=2000000 tid size

	may_step_racy flags 100000
	exits 0 softpt record --trigger="request@$PROGS/crowd" --slower-than=1.5s -- \
		sh -c "$PROGS/crowd $calls 1600; true"
	tid=$(sed -n 's/^softpt: snapshot 1: request took .* in thread //p' err)
	size=$(sed -n 's/^softpt: wrote \(.*\) MiB .*/\1/p' err)
	expect_no_match 'lost|lacks' err
	exits 0 softpt report --slowest=request --by=instructions --tid="$tid"
	expect_match '^request: 1 call$' out
	expect_eq "$calls" "$(awk '$NF == "step" { gsub(",", ""); print $(NF - 2) }' out)" steps
	((${size%.*} > 18)) || fail "only $size MiB"
	expect_eq "err out perf.data" "$(echo *)" files
}

# Request 10 has more trace than the buffer holds.
a_wait_for_the_recorder_fires_nothing()
{
	local stalls

	may_step flags 100
	wait=1 softpt record --buffer=16K --trigger=request --slower-than=1.19s -- \
		"$REQUESTS" 15 2> said &
	at_exit "kill -CONT $! 2> /dev/null"
	wait_until test -e ready
	kill -STOP $!
	stalls=$(statistic stalls)
	touch go
	wait_until has_stalled "$stalls"
	sleep 1.3
	kill -CONT $!
	wait $!
	expect_match 'never fired: request returned 15 times' said
}

has_stalled()
{
	(($(statistic stalls) > $1))
}

follows_threads_and_children()
{
	exits 0 softpt record --trigger=worker --slower-than=100s -- "$CALLGRAPH" threads 5
	expect_match 'never fired: worker returned 4 times, after at most' err
	exits 0 softpt record --trigger="in_child@$CALLGRAPH" -- sh -c "$CALLGRAPH fork 5; true"
	expect_match 'snapshot 1: in_child was called' err
}

exceptions_pass_through_a_probed_function()
{
	need_long
	exits 0 softpt record --trigger=demo::dive --slower-than=100s -- "$PROGS/callgraph_throw"
	expect_match 'never fired: demo::dive returned once' err
}

a_crash_is_saved_too()
{
	need_long
	exits 139 softpt record --trigger=copy_name -- "$PROGS/crash" null
	expect_match 'never fired: copy_name was not called' err
	exits 0 softpt report
	expect_match '#0 +parse at ' out
}

mistakes_get_a_fix()
{
	refuses 125 "has no function 'nothing'; for one in a library" \
		record --trigger=nothing "$REQUESTS"
	refuses 2 'need --trigger=FUNCTION' record --slower-than=1ms "$REQUESTS"
	refuses 2 "such as 10ms, not '10'" record --trigger=request --slower-than=10 "$REQUESTS"
	invite_nobody
	refuses 125 "needs root.*--snapshot --filter='stop fib'" \
		"${NOBODY[@]}" ./softpt record --trigger=fib ./callgraph fib 5
}

a_stop_holds_on_every_cpu()
{
	(($(nproc) > 1)) || skip "[one-cpu] needs two CPUs"
	[[ $# == 0 ]] || need_long
	record "$@" --filter='stop halt' -- "$PROGS/stop"
	report 0
	expect_calls 2 before
	expect_calls 0 after
	expect_clean_trace
	expect_eq "2 0" "$(calls_of before) $(calls_of after)" "calls that perf sees"
}

check a_call_saves_what_led_to_it
check only_slow_calls_fire
check snapshots_join
check a_slow_call_is_saved_whole
check a_slow_call_in_a_crowd_is_saved_whole
check a_wait_for_the_recorder_fires_nothing
check follows_threads_and_children
check exceptions_pass_through_a_probed_function
check a_crash_is_saved_too
check mistakes_get_a_fix
check a_stop_holds_on_every_cpu
check a_stop_holds_on_every_cpu --snapshot
finish
