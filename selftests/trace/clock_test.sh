#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: unstable-tsc kvm(translate per_thread_recording_needs_no_conversion)
# Recording without a TSC conversion, as on kvmclock. Boot with tsc=unstable to get that.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"

per_thread_recording_needs_no_conversion()
{
	pt_record '' --per-thread -- "$PROGS/fib_static" 15 2> messages.txt
	if grep -qw tsc=unstable /proc/cmdline || ! "$PROGS/cpu" has_tsc_conversion; then
		expect_match 'TSC not available' messages.txt
	fi
	expect_clean_trace
	expect_eq 1973 "$(calls_of fib)" "calls of fib"
}

# Without times, perf cannot tell whose trace it is once a thread has changed CPUs.
recording_on_one_cpu_needs_no_conversion()
{
	taskset -cp 0 "$BASHPID"
	need_intel_pt
	"${PERF_RECORD[@]}" -e "$(pt_event)" -- "$PROGS/fib_static" 15
	expect_clean_trace
	expect_eq 1973 "$(calls_of fib)" "calls of fib"
}

hide_kernel_symbols
check_engines per_thread_recording_needs_no_conversion
check_engines recording_on_one_cpu_needs_no_conversion
finish
