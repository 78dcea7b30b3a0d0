#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: icount
# The time that softpt takes to warm up is no call's.  This needs a guest whose clock
# counts instructions, as the times are too short to tell from a busy host's delays.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"
. "$(dirname "$0")/lib/command.sh"

if [[ -z ${ICOUNT-} ]]; then
	echo "1..0 # SKIP needs a guest with ICOUNT=1"
	exit "$KSFT_SKIP"
fi

# Requests 1 and 5 run new code, the latter between system calls; number 10 is the slow one.
an_attached_trigger_waits_for_the_slow_call()
{
	may_step flags 100
	wait=1 cold=calls "$PROGS/requests" 15 &
	at_exit "kill $! 2> /dev/null"
	wait_until test -e ready
	softpt record --trigger=request --slower-than=1ms -p $! 2> said &
	wait_until test -e perf.data
	touch go
	wait $!
	expect_match 'snapshot 1: request took' said
	exits 0 softpt report --slowest=request
	expect_match '^request: 10 calls$' out
	expect_match 'leave out [0-9.]+ ms that softpt spent translating' out
	sed -n '/^Slowest 1/,/^$/p' out > first
	expect_match ' [0-9]{3},[0-9]{3} .* parse$' first
	sed -n '/^Slowest 2/,$p' out > others
	expect_no_match '^ *[0-9.]+ m?s ' others
	expect_clean_trace
}

# Its translation takes many time slices, and another process wants the CPU after each.
a_preemption_during_translation_is_left_out()
{
	taskset 1 sh -c 'while :; do :; done' &
	at_exit "kill $! 2> /dev/null"
	cold=1 record -- taskset 1 "$PROGS/requests" 5
	kill $!
	exits 0 softpt report --slowest=cold
	expect_match 'leave out ([0-9]{3}\.[0-9] m|[0-9.]+ )s' out
	expect_match '^Time +[0-9.]+ [nu]s ' out
}

check an_attached_trigger_waits_for_the_slow_call
check a_preemption_during_translation_is_left_out
finish
