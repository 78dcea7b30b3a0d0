#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: slow
# softpt record --kernel, and what softpt report makes of it.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"
. "$(dirname "$0")/lib/command.sh"
. "$(dirname "$0")/lib/kernel.sh"

# The cases share one recording of many scenarios, since each takes a copy of the kernel.
WHOLE=$(mktemp -d)
at_exit "rm -r $WHOLE"

use_whole_recording()
{
	[[ -e $WHOLE/perf.data ]] ||
		record --kernel -l -o "$WHOLE/perf.data" "$CALLS" removes sleeps moves signals forks
	ln -s "$WHOLE/perf.data" .
}

use_whole_tree()
{
	use_whole_recording
	if [[ ! -e $WHOLE/paths ]]; then
		kernel_report 0
		cp paths "$WHOLE"
	fi
	cp "$WHOLE/paths" .
}

kernel_functions_are_under_their_callers()
{
	use_whole_tree
	expect_sane_tree
	expect_under 3 'main;removes;fail_to_remove' vfs_rmdir
	expect_under 5 'main;removes' vfs_rmdir
	expect_calls 5 k:vfs_rmdir
}

a_call_goes_on_after_a_sleep_or_a_move()
{
	use_whole_tree
	expect_under 3 'main;sleeps' do_nanosleep
	expect_calls 3 "k:do_nanosleep;k:schedule"
	# After the sleep comes hrtimer_cancel(), or what the compiler has left of it.
	expect_calls 3 "k:do_nanosleep;k:hrtimer_(cancel|try_to_cancel|active)"
	expect_under 4 'main;moves' __x64_sys_sched_setaffinity
	expect_no_match 'sleeps;syscall;k:(__schedule|schedule|do_nanosleep|finish_task_switch)' paths
}

user_mode_goes_on_after_a_signal_a_fork_or_an_exec()
{
	use_whole_tree
	expect_under 1 'main;signals;kill;handler' '__(x64|do)_sys_getppid'
	expect_under 1 'main;signals;syscall' '__(x64|do)_sys_getuid'
	expect_under 1 'main;forks;child' load_elf_binary
	expect_under 1 'main;identifies' __x64_sys_newuname
	expect_calls 1 "kernel_calls$KERNEL_FRAMES;k:load_elf_binary$KERNEL_FRAMES;k:start_thread"
}

every_format_has_the_kernel()
{
	use_whole_tree
	softpt report --format=flat -m 0 > flat
	expect_match ' 5  vfs_rmdir \[k\]$' flat
	softpt report --format=folded > folded
	expect_match ';fail_to_remove;.*;vfs_rmdir \[k\] [0-9]+$' folded
	expect_eq "$(sum 3 '.*')" "$(awk '{ n += $NF } END { print n }' folded)" instructions
	softpt report --format=callgrind > profile
	expect_match '^c?fn=\([0-9]+\) vfs_rmdir \[k\]$' profile
	expect_match '^c?ob=\([0-9]+\) \[kernel\]$' profile
	softpt report --format=flame --function=removes -o flame.svg
	"$PROGS/read_report.py" flame.svg > boxes
	expect_match 'vfs_rmdir \[k\]' boxes
	softpt report --format=timeline --min-time=90000000 -o timeline.json
	"$PROGS/read_report.py" timeline.json > slices
	expect_eq 3 "$(grep -Ec ';sleeps;.*;do_nanosleep \[k\]$' slices)" "sleeps in the timeline"
}

questions_can_be_asked_about_the_kernel()
{
	use_whole_recording
	softpt report --function=vfs_rmdir --last=500 > out
	expect_match '^  call +vfs_rmdir\+0x[0-9a-f]+ \[kernel\] -> [a-z_.0-9]+\+0x0 \[kernel\]' out
	softpt report --slowest=sleeps > out
	expect_match 'do_nanosleep \[k\]' out
}

stock_perf_decodes_it_on_the_same_kernel()
{
	use_whole_tree
	expect_perf_agrees
}

only_the_named_calls_are_traced()
{
	local uname=63

	record --kernel=rmdir,getuid --kernel="$uname" "$CALLS" removes signals forks
	kernel_report 0
	expect_sane_tree
	expect_calls 5 k:__x64_sys_rmdir
	expect_calls 1 'k:__(x64|do)_sys_getuid'
	# In a child, and after an exec.
	expect_calls 1 k:__x64_sys_newuname
	expect_eq "getuid newuname rmdir" \
		"$(sed -En 's/.*;k:__(x64|do)_sys_([^;]+)$/\2/p' paths | sort -u | xargs)" "system calls"
}

a_filter_names_kernel_functions()
{
	record --kernel --filter='fail_to_remove,vfs_rmdir' --filter='do_nanosleep@[kernel]' \
		"$CALLS" removes sleeps
	kernel_report 0
	cut -d ' ' -f 1,4 paths | sort > seen
	diff - seen <<-EOF
		0 kernel_calls
		2 kernel_calls;k:vfs_rmdir
		3 kernel_calls;fail_to_remove
		3 kernel_calls;fail_to_remove;k:vfs_rmdir
		3 kernel_calls;k:do_nanosleep
	EOF
}

patched_code_is_followed()
{
	local event=$TRACEFS/events/kmem/kmem_cache_alloc/enable

	need_tracefs
	# The first use allocates ftrace's buffer, which is not worth stepping.
	echo 1 > "$event"
	echo 0 > "$event"
	record --kernel=rmdir,write -l "$CALLS" patches
	kernel_report 0
	expect_sane_tree
	expect_calls 3 k:__x64_sys_rmdir
	expect_calls 1 "k:getname[^;]*$KERNEL_FRAMES;k:trace_event_raw_event_kmem_cache_alloc"
}

# The write waits in the module until a signal comes.
a_module_that_is_loaded_meanwhile_is_saved()
{
	local module=${SOFTPT_KO%/*}/test-modules/softpt_test_lock.ko recorder target
	local dir=/sys/kernel/debug/softpt_test_lock

	[[ -e $module ]] || skip "the tests' modules are not built"
	"$CALLS" waits holds &
	target=$!
	at_exit "kill $target; wait; rmmod softpt_test_lock"
	wait_until test -e ready
	record --kernel=write -p "$target" &
	recorder=$!
	wait_until test -e perf.data
	insmod "$module"
	touch go
	wait_until grep -q 1 "$dir/holders"
	kill "$target"
	wait "$recorder"
	rmmod softpt_test_lock
	kernel_report 0
	expect_calls 1 "k:vfs_write$KERNEL_FRAMES;k:hold_write"
}

a_snapshot_ends_in_the_last_call()
{
	exits 134 record --kernel --snapshot --buffer=16K "$CALLS" floods aborts
	kernel_report 0
	expect_match '^Process [0-9]+ died of SIGABRT' out
	expect_match '^  #[0-9]+ +aborts at ' out
	expect_under 1 aborts __x64_sys_tgkill
	expect_ge 99 "$(sum 1 k:__x64_sys_rmdir)" "calls that the buffer has kept"
}

refusals_name_the_fix()
{
	refuses 2 "no system call is named 'rmdri'" record --kernel=mkdir,rmdri true
	refuses 2 "no system call is named ''" record --kernel= true
	refuses 2 "needs a number from 0 to 1023" record --kernel=1024 true
	refuses 2 "needs --kernel" record --filter='vfs_rmdir@[kernel]' true
	refuses 125 "needs CAP_SYS_ADMIN" setpriv --bounding-set=-sys_admin softpt record -k true
	refuses 125 "CAP_SYS_RAWIO" setpriv --bounding-set=-sys_rawio softpt record -k true
	refuses 125 "no function 'vfs_rmdri', nor has the kernel" record -k -f vfs_rmdri "$CALLS"
	set_sysctl kptr_restrict 2
	refuses 125 "kptr_restrict=1" record --kernel true
	[[ ! -e perf.data ]] || fail "a false start has left a recording"

	use_whole_recording
	refuses 1 "is not the kernel that was recorded" softpt report --vmlinux="$CALLS"
}

the_library_traces_a_call()
{
	exits 0 "$PROGS/kernel_region"
}

need_kernel_trace
check kernel_functions_are_under_their_callers
check a_call_goes_on_after_a_sleep_or_a_move
check user_mode_goes_on_after_a_signal_a_fork_or_an_exec
check every_format_has_the_kernel
check questions_can_be_asked_about_the_kernel
check stock_perf_decodes_it_on_the_same_kernel
check only_the_named_calls_are_traced
check a_filter_names_kernel_functions
check patched_code_is_followed
check a_module_that_is_loaded_meanwhile_is_saved
check a_snapshot_ends_in_the_last_call
check refusals_name_the_fix
check the_library_traces_a_call
finish
