#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: long per-kernel
# ftrace's function tracer watches the same system calls as softpt, and is the judge.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"
. "$(dirname "$0")/lib/command.sh"
. "$(dirname "$0")/lib/kernel.sh"

CHOSEN=mkdir,rmdir,uname,openat,write,pread64,close,unlink,socketpair,sendto,recvfrom
CHOSEN+=,mmap,munmap,nanosleep
readonly MADE=14 TICK=events/irq_vectors/local_timer

# These run at each step, which would be several times slower if they called the tracer.
EACH_STEP=(':mod:softpt' '*notifier_call_chain' '*_exceptions_notify' '__rcu_read_*lock'
	'copy_from_kernel_nofault*')

the_trace_has_what_ftrace_saw()
{
	local ftrace=$TRACEFS/instances/softpt_judge target recorder pattern

	need_tracefs
	grep -qw function "$TRACEFS/available_tracers" || skip "the kernel has no function tracer"
	# Each function takes 600 steps more, and the thread would be preempted all the time.
	chrt --fifo 1 "$CALLS" waits varies &
	target=$!
	at_exit "kill $target"
	wait_until test -e ready

	mkdir "$ftrace"
	at_exit "rmdir $ftrace"
	echo 0 > "$ftrace/tracing_on"
	echo counter > "$ftrace/trace_clock"
	echo 16384 > "$ftrace/buffer_size_kb"
	echo "$target" > "$ftrace/set_ftrace_pid"
	echo "$target" > "$ftrace/set_event_pid"
	for pattern in "${EACH_STEP[@]}"; do
		# One that matches nothing in this kernel is refused.
		echo "$pattern" >> "$ftrace/set_ftrace_notrace" || true
	done
	echo raw_syscalls:sys_exit sched:sched_switch > "$ftrace/set_event"
	echo function > "$ftrace/current_tracer"

	record --kernel="$CHOSEN" -p "$target" &
	recorder=$!
	wait_until test -e perf.data
	# Ticks would take most of the buffer, and the more, the slower the host is.
	echo "traceon if common_pid == $target" > "$ftrace/$TICK"_exit/trigger
	echo "traceoff if common_pid == $target" > "$ftrace/$TICK"_entry/trigger
	echo 1 > "$ftrace/tracing_on"
	touch go
	wait "$target"
	wait "$recorder"
	cat "$ftrace/trace" > ftrace.txt
	cat "$ftrace"/per_cpu/*/stats > buffers.txt
	expect_no_match '^overrun: [1-9]' buffers.txt
	echo nop > "$ftrace/current_tracer"

	# With that many steps, the scheduler has interrupts off for longer than the driver follows.
	softpt report -f timeline -t 0 -o timeline.json 2> err || expect_match 'left out' err
	expect_no_match 'skipped|lost when' err
	"$PROGS/judge_by_ftrace.py" ftrace.txt timeline.json /proc/kallsyms > verdict ||
		fail "$(< verdict)"
	expect_eq "$MADE" "$(wc -l < verdict)" "system calls that were compared"
	expect_ge "$(awk '{ n += $2 } END { print n }' verdict)" 500 "functions that were compared"
}

need_kernel_trace
check the_trace_has_what_ftrace_saw
finish
