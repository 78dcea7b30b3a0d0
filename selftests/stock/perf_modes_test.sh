#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: slow quick(translate attaches_to_a_running_process filter_yields_one_function)
# Stock perf's other ways to record: attaching, whole CPUs, filters, snapshots, time.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"

attaches_to_a_running_process()
{
	local pid

	# The recording is in the background, where it cannot skip.
	need_intel_pt
	need_tsc_conversion
	mkfifo go control ack
	exec 3<> go 4<> control 5<> ack
	"$PROGS/puppet" early waits early last <&3 &
	pid=$!
	at_exit "kill $pid 2> /dev/null"
	wait_until grep -q '^0 0x0 ' "/proc/$pid/syscall"

	pt_record '' -p "$pid" --delay=-1 --control fd:4,5 &
	echo enable >&4
	read -r -t 60 -u 5
	echo >&3
	wait "$!"
	expect_clean_trace
	expect_eq 1 "$(calls_of early)" "calls of early"
}

# records_whole_cpus OPTION...
records_whole_cpus()
{
	pt_record '' "$@" -- taskset -c 0 "$PROGS/fib_static" 15
	perf script --itrace=be --comms fib_static -F comm,tid,flags,ip,sym,addr > branches.txt
	expect_eq 1973 "$(calls_of fib)" "calls of fib"
}

# The filter is set before two execs, a fork and the loading of a PIE at a random address.
filter_yields_one_function()
{
	pt_record '' --filter "filter fib @ $PROGS/fib" -- sh -c "$PROGS/fib 15; true"
	expect_clean_trace
	expect_eq 1972 "$(calls_of fib)" "calls of fib from itself"
	grep -v 'tr strt' branches.txt > sources.txt
	expect_eq 0 "$(grep -vc ' fib =>' sources.txt)" "branches from elsewhere"
}

snapshot_at_a_signal_before_a_wrap()
{
	pt_record '' -S -- "$PROGS/puppet_static" early churn last nudges naps
	expect_clean_trace
	expect_eq '1 1' "$(calls_of early) $(calls_of last)" "calls of early and last"
}

snapshot_at_a_signal_after_a_wrap()
{
	pt_record '' -S -m,4 --per-thread -- "$PROGS/puppet_static" early churn last nudges naps
	expect_clean_trace
	expect_eq '0 1' "$(calls_of early) $(calls_of last)" "calls of early and last"
}

# snapshot_at_exit PAGES CALLS_OF_EARLY
snapshot_at_exit()
{
	pt_record '' -Se "-m,$1" --per-thread -- "$PROGS/puppet_static" early churn last
	expect_clean_trace
	expect_eq "$2 1" "$(calls_of early) $(calls_of last)" "calls of early and last"
}

samples_carry_the_trace()
{
	local actions=(churn churn churn)

	# On a real CPU, three translated calls are over before the first sample.
	if [[ $ENGINE == translate ]] && ! is_emulated; then
		mapfile -t actions < <(yes churn | head -n 300)
	fi
	need_intel_pt
	need_tsc_conversion
	"${PERF_RECORD[@]}" --aux-sample=8192 -e "{$(pt_event),cpu-clock/period=500000/u}" -- \
		"$PROGS/puppet_static" "${actions[@]}"
	perf script --itrace=be -F comm,tid,flags,ip,sym,addr > branches.txt
	expect_no_match 'instruction trace error' branches.txt
	expect_ge "$(calls_of idle)" 500 "calls of idle"
}

shows_ptwrite_payloads()
{
	pt_record ptw,fup_on_ptw -- "$PROGS/puppet_static" ptwrites
	perf script --itrace=we > writes.txt
	expect_match 'IP: 1 payload: 0x1122334455667788 .* ptwrites' writes.txt
	expect_match 'IP: 1 payload: 0xabcdef .* ptwrites' writes.txt
	expect_eq 2 "$(wc -l < writes.txt)" "lines"
}

# times_a_function TERMS FUNCTION: against the program's own readings around each call.
# A pause between a reading and the call spoils the lower bound, so one call of three will do.
times_a_function()
{
	local highest

	pt_record "$1" -- "$PROGS/puppet_static" "$2" "$2" "$2" > own.txt
	perf script --ns --itrace=cr -F time,ip,sym,addr | tr -d .: | awk -v name="$2" '
		$3 == "main" && $NF == name { start = $1 }
		$3 == name && $NF == "main" { printf "%d\n", $1 - start }' > traced.txt
	expect_eq 3 "$(wc -l < traced.txt)" "calls in the trace"
	highest=$(paste own.txt traced.txt | awk '{ printf "%d\n", 100 * $3 / $2 }' |
		sort -n | tail -n 1)
	expect_ge "$highest" 50 "percent of the program's own reading, at best"
	expect_ge 105 "$highest" "percent that no call may exceed"
}

hide_kernel_symbols
check_engines attaches_to_a_running_process
check_engines_if_long records_whole_cpus -a
check_engines records_whole_cpus -C 0
check_engines filter_yields_one_function
check_engines_if_long snapshot_at_a_signal_before_a_wrap
check_engines_if_long snapshot_at_a_signal_after_a_wrap
check_engines_if_long snapshot_at_exit 512 1
check_engines_if_long snapshot_at_exit 4 0
check_engines_if_long samples_carry_the_trace
check_engines_if_long shows_ptwrite_payloads
check_engines_if_long times_a_function tsc naps
check_engines_if_long times_a_function cyc churn
finish
