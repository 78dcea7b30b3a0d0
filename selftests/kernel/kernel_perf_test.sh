#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: long latest oldest(both_modes_decode)
# Stock perf records system calls and decodes them without an error, and softpt report agrees.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"
. "$(dirname "$0")/lib/command.sh"
. "$(dirname "$0")/lib/kernel.sh"

# record_and_decode EVENT [OPTION...] -- COMMAND...: leaves a line in calls for each call.
record_and_decode()
{
	need_intel_pt
	need_tsc_conversion
	"${PERF_RECORD[@]}" --kcore -e "$@"
	perf script --call-trace -F +flags > calls
	expect_no_match 'instruction trace error' calls
	kernel_report 0
	expect_sane_tree
}

# expect_both COUNT FUNCTION: calls of it, by perf and by softpt report.
expect_both()
{
	expect_eq "$1" "$(grep -Ec " call .*[[:space:]]$2 *\$" calls)" "calls of $2 that perf shows"
	expect_calls "$1" "k:$2"
}

# What sleeps and moves do after the thread has come back.
expect_calls_to_go_on()
{
	local cpus

	expect_both 3 do_nanosleep
	expect_calls 3 "k:do_nanosleep;k:hrtimer_(cancel|try_to_cancel|active)"
	expect_both 4 sched_setaffinity
	cpus=$(grep -E '[[:space:]]sched_setaffinity *$' calls | grep -Eo '\[[0-9]+\]' | sort -u | wc -l)
	expect_ge "$cpus" $(($(nproc) > 1 ? 2 : 1)) "CPUs that the thread has moved to"
}

both_modes_decode()
{
	record_and_decode intel_pt// -- "$CALLS" removes sleeps moves signals
	expect_both 5 vfs_rmdir
	expect_calls_to_go_on
	expect_under 3 'main;removes;fail_to_remove' vfs_rmdir
	expect_eq 3 "$(grep -Ec ' call .*[[:space:]]fail_to_remove *$' calls)" "calls in user mode"
}

the_kernel_alone_decodes()
{
	record_and_decode intel_pt//k -- "$CALLS" removes sleeps moves
	expect_both 5 vfs_rmdir
	expect_calls_to_go_on
	expect_no_match '/kernel_calls' calls
	expect_no_match ';[^;:]+(;|$)' paths
}

a_filter_on_a_kernel_function_decodes()
{
	record_and_decode intel_pt// --filter 'filter vfs_rmdir' -- "$CALLS" removes sleeps
	expect_calls 5 k:vfs_rmdir
	expect_eq "kernel_calls kernel_calls;k:vfs_rmdir" "$(cut -d ' ' -f 4 paths | xargs)" paths
	perf script --itrace=i1ie -F ip,sym > instructions
	expect_eq "$(sum 3 k:vfs_rmdir) vfs_rmdir" "$(awk '{ print $2 }' instructions | uniq -c | xargs)" \
		"instructions that perf decodes"
}

# The buffer wraps several times, and perf saves it when the program has exited.
# The slower the steps, the more TSC packets: on an emulated CPU, "removes" takes some 10 KiB. And
# up to a quarter of a snapshot comes before its first PSB.
a_snapshot_decodes()
{
	record_and_decode intel_pt// --snapshot=e -m 64,8 -- "$CALLS" floods floods sleeps removes
	expect_both 5 vfs_rmdir
	expect_ge 199 "$(sum 1 k:__x64_sys_rmdir)" "calls that the buffer has kept"
}

a_recording_without_the_kernels_code_says_so()
{
	hide_kernel_symbols
	need_intel_pt
	need_tsc_conversion
	"${PERF_RECORD[@]}" -e intel_pt// -- "$CALLS" removes
	report 3
	expect_match "no copy of the kernel's code.*perf record --kcore" err
	expect_calls 3 fail_to_remove
}

need_kernel_trace
check both_modes_decode
check the_kernel_alone_decodes
check a_filter_on_a_kernel_function_decodes
check a_snapshot_decodes
check a_recording_without_the_kernels_code_says_so
finish
