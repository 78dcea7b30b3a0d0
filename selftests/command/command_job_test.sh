#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# softpt record, with no options, covers a whole job and loses none of it, or says what is missing.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"
. "$(dirname "$0")/lib/command.sh"

JOB=$PROGS/job

# start COMMAND...: one that makes the file "ready". Sets $started.
start()
{
	rm -f ready
	"$@" &
	started=$!
	at_exit "touch $PWD/go; kill $started 2> /dev/null"
	wait_until test -e ready
}

# in_background COMMAND...: a recorder, whose messages go to the file "said". Sets $recorder.
in_background()
{
	rm -f said
	: > said
	"$@" 2> said &
	recorder=$!
	at_exit "kill -KILL $recorder 2> /dev/null"
}

has_attached()
{
	kill -0 "$recorder" 2> /dev/null || fail "the recorder has ended: $(< said)"
	grep -q 'attached to' said
}

# attach COUNT ARGUMENT...: to that many processes.
attach()
{
	in_background softpt record "${@:2}"
	wait_until has_attached
	expect_match "attached to $1 process" said
}

go_and_wait()
{
	touch go
	wait "$recorder"
}

# expect_partial REGEX: the recorder and the report say so.
expect_partial()
{
	expect_match "$1" said
	report 3
	expect_match "$1" err
}

expect_failed_gate()
{
	exits 3 softpt diff --fail-over=1% perf.data perf.data
}

has_stalled_since()
{
	(($(statistic stalls) > $1))
}

children_that_outlive_the_command_are_recorded()
{
	in_background softpt record "$JOB" daemon 7
	at_exit "touch $PWD/go"
	wait_until grep -q 'the command has ended.*: [0-9]* (job)$' said
	go_and_wait
	report 0
	expect_calls 7 'serve;work'
	exits 0 softpt diff --fail-over=0% perf.data perf.data
}

children_that_outlive_the_recording_are_missed()
{
	in_background softpt record "$JOB" daemon 7
	at_exit "touch $PWD/go"
	wait_until grep -q 'the command has ended' said
	kill -TERM "$recorder"
	wait "$recorder"
	touch go
	expect_partial 'ended after process [0-9]+, but before [0-9]+ \(job\)'
	expect_failed_gate
	wait_until test -e "done"
}

an_attach_takes_several_processes_and_their_children()
{
	local first second

	start "$JOB" master 100
	first=$started
	start "$JOB" worker 20
	second=$started
	start "$JOB" worker 3
	attach 6 -p "$first,$second" "$started" --output=perf.data
	go_and_wait
	report 0
	expect_calls 323 work
	expect_perf_agrees
}

a_child_with_another_tracer_is_missed()
{
	local worker other

	start "$JOB" master 100
	read -r worker < <(pgrep -P "$(pgrep -P "$started")")
	attach 1 -o other.data -p "$worker"
	other=$recorder
	attach 3 -p "$started"
	go_and_wait
	wait "$other"
	expect_partial "process $worker \(job\) was not traced: it has another tracer"
	expect_calls 200 work
}

# With a controller, as under systemd. Until then the kernel keeps perf_event to the root.
make_cgroup()
{
	echo +memory > /sys/fs/cgroup/cgroup.subtree_control
	cgroup=/sys/fs/cgroup/softpt-$$.slice/job-$$.service
	mkdir -p "$cgroup/below"
	at_exit "wait_until rmdir $cgroup/below $cgroup ${cgroup%/*} 2> /dev/null"
}

# inside CGROUP COMMAND...
inside()
{
	echo 0 > "$1/cgroup.procs"
	exec "${@:2}"
}

a_cgroup_is_recorded_with_those_below_it()
{
	make_cgroup
	refuses 125 'there is no process in' softpt record --cgroup="${cgroup#/sys/fs/cgroup}"
	start inside "$cgroup" "$JOB" master 100
	start inside "$cgroup/below" "$JOB" worker 20
	start "$JOB" worker 3
	attach 5 --cgroup="job-$$.service" --filter=work
	go_and_wait
	report 0
	expect_calls 320 work
}

what_enters_a_cgroup_is_attached_or_missed()
{
	local late

	make_cgroup
	start "$JOB" worker 20
	late=$started
	start inside "$cgroup" "$JOB" worker 100
	attach 1 --cgroup="$cgroup"

	kill -STOP "$recorder"
	wait_until grep -q stopped "/proc/$recorder/status"
	(inside "$cgroup" "$CALLGRAPH" fib)
	echo "$late" > "$cgroup/cgroup.procs"
	kill -CONT "$recorder"
	wait_until grep -q "process $late (job) entered" said
	go_and_wait
	expect_partial 'entered the cgroup from outside, and exited before'
	expect_match "process $late \(job\) entered the cgroup from outside, and its start" err
	expect_calls 120 work
	expect_perf_agrees
}

# On one CPU, a real-time recorder runs as soon as it is woken, and so before the newcomer goes on.
what_enters_a_cgroup_wakes_the_recorder()
{
	make_cgroup
	start inside "$cgroup" "$JOB" worker 100
	in_background taskset -c 0 chrt --fifo 1 softpt record --cgroup="$cgroup"
	wait_until has_attached
	taskset -p -c 0 "$BASHPID" > /dev/null
	mkdir "$cgroup/new"
	at_exit "wait_until rmdir $cgroup/new"

	inside "$cgroup" "$JOB" once &
	wait $!
	# The second has the ID of the first, whose exit the recorder learns within two rounds.
	sleep 0.5
	echo $(($! - 1)) > /proc/sys/kernel/ns_last_pid
	(inside "$cgroup/new" "$JOB" once)
	"$JOB" clone < "$cgroup/below"
	go_and_wait
	expect_partial 'entered the cgroup from outside, and its start'
	expect_no_match 'exited before' said
	expect_calls 3 'run_once;work'
}

a_trigger_fires_in_what_enters_a_cgroup()
{
	may_step flags 10
	make_cgroup
	start inside "$cgroup" "$JOB" worker 0
	attach 1 --cgroup="$cgroup" --trigger=work
	start "$JOB" worker 1
	echo "$started" > "$cgroup/cgroup.procs"
	wait_until grep -q "process $started (job) entered" said
	go_and_wait
	expect_match "snapshot 1: work was called in thread $started$" said
}

a_trigger_fires_once_in_each_thread_born_during_the_attach()
{
	may_step flags 400
	may_step_racy cold 20000
	start "$JOB" births 10 > born
	attach 1 --trigger=work --max-snapshots=1000 --buffer=16K -p "$started"
	go_and_wait
	expect_eq "$(< born)" "$(grep -c 'work was called' said)" snapshots
	expect_eq "$(< born)" "$(sed -n 's/.*called in thread //p' said | sort -u | wc -l)" threads
}

a_setuid_child_is_missed()
{
	install -o 65534 -m 4755 "$CALLGRAPH" privileged
	record sh -c './privileged fib 5; :' 2> said
	expect_partial "'privileged' was not traced: it is set-user-ID"
	expect_failed_gate
}

# As root is in a container.
a_change_of_user_without_cap_sys_ptrace_is_missed()
{
	setpriv --bounding-set=-sys_ptrace softpt record -q "$JOB" drop 2> said
	expect_partial 'not traced once it had changed its user'
	record "$JOB" drop
	report 0
	expect_calls 1 work
}

filters_work_after_an_attach()
{
	start "$DYNAMIC" server 10
	attach 1 --filter='*' -p "$started"
	go_and_wait
	report 0
	expect_calls 177 'worker(;fib)+'
	expect_no_match 'nanosleep' paths
}

# perf gives them the addresses that the shell has for the file, which is none.
filters_work_in_the_threads_of_a_child()
{
	record --filter="worker@$DYNAMIC,fib@$DYNAMIC" sh -c "$DYNAMIC threads 10; :"
	report 0
	expect_calls $((4 * 177)) 'worker(;fib)+'
}

# The records of 4,000 rounds do not fit into the ring.
context_switches_wait_for_the_recorder()
{
	local stalls

	stalls=$(statistic stalls)
	in_background taskset -c 0 softpt record "$JOB" pingpong 4000
	wait_until has_stalled_since "$stalls"
	[[ ! -e "done" ]] || fail "the program did not wait"
	kill -CONT "$recorder"
	wait "$recorder"
	report 0
	expect_only_path 4000 'run_pingpong;ping'
	expect_only_path 4000 'run_pingpong;pong'
}

records_that_are_lost_at_the_end_are_missed()
{
	local program

	in_background taskset -c 0 softpt record --lossy "$JOB" pingpong 4000
	wait_until test -e "done"
	program=$(pgrep -P "$recorder")
	wait_until grep -q zombie "/proc/$program/status"
	kill -CONT "$recorder"
	wait "$recorder"
	expect_partial 'records of mappings and context switches were lost at the end'
}

a_stopped_recorder_does_not_freeze_a_service()
{
	start taskset -c 0 "$JOB" worker 200000
	attach 1 --buffer=16K -p "$started"
	kill -STOP "$recorder"
	wait_until grep -q stopped "/proc/$recorder/status"
	touch go
	wait "$started"
	kill -CONT "$recorder"
	wait "$recorder"
	expect_match 'the recorder was stuck for over 2.0 s' said
	expect_partial 'trace was lost'
}

# Each write to a frozen file system sleeps in the kernel until it is thawed.
a_stalled_disk_does_not_freeze_a_service()
{
	[[ ! -d ${SOFTPT_KERNEL-}/root/lib/modules ]] ||
		modprobe -d "$SOFTPT_KERNEL/root" -a loop crc32c_generic ext4
	mkfs.ext4 -q -O ^has_journal image 8M > /dev/null
	mkdir disk
	mount -o loop image disk
	at_exit "umount $PWD/disk"

	start taskset -c 0 "$JOB" worker 200000
	attach 1 --buffer=16K --output=disk/perf.data -p "$started"
	fsfreeze --freeze disk
	at_exit "fsfreeze --unfreeze $PWD/disk 2> /dev/null"
	touch go
	wait_until test -e "done"
	expect_match 'disk sleep' "/proc/$recorder/status"
	fsfreeze --unfreeze disk
	wait "$recorder"
	cp disk/perf.data .
	expect_match 'the recorder was stuck for over 2.0 s' said
	expect_partial 'trace was lost'
	expect_failed_gate
}

repeatable_runs_are_the_same()
{
	exits 0 softpt record --repeatable -o first.data "$PROGS/job_dynamic" seeded
	expect_match 'addresses are not randomised, and the environment is empty but for PATH, HOME' err
	expect_match 'set LD_BIND_NOW=1 PYTHONHASHSEED=0 .* preloaded' err
	mv out first.key
	RUN_ID=$(seq 100) record --repeatable "$PROGS/job_dynamic" seeded > second.key
	! cmp -s first.key second.key || fail "a secret is no longer random"
	exits 0 softpt diff --fail-over=0% first.data perf.data
	exits 0 softpt diff --fail-over=0% perf.data first.data
	report 0
	expect_calls 0 '_dl_fixup'
	# The first and the last byte of the seed, and a byte of the address.
	expect_ge "$(sum 1 work)" $((115 + 100)) "calls of work"
	refuses 2 'so give a command' softpt record --repeatable -p 1
}

runtimes_are_asked_for_their_names()
{
	NODE_OPTIONS=--mine exits 0 record --runtime-names --filter='*' printenv
	expect_match '^PYTHONPERFSUPPORT=1$' out
	expect_match '^NODE_OPTIONS=--perf-basic-prof.* --mine$' out
	expect_match '^JAVA_TOOL_OPTIONS=.* -XX:\+DumpPerfMapAtExit$' out
}

ends_at_a_duration()
{
	start_server 1
	record --duration=500ms -p "$server"
	kill -0 "$server"
	exits 0 perf script --itrace=e
	expect_no_match 'trace error' out
	expect_failed_gate
	expect_match 'the recording ended before the program did' err
}

ends_at_a_size()
{
	local size

	softpt record --max-size=256K "$CALLGRAPH" spin 4000000 2> said
	size=$(stat -c %s perf.data)
	((size > 128 * 1024 && size <= 256 * 1024)) || fail "the file has $size bytes"
	expect_partial 'cut short, as it has reached --max-size'
	expect_no_match 'has not finished' err
	expect_calls 1 'main;run_spin;spin'
}

ends_before_the_disk_is_full()
{
	small_disk 384k
	refuses 125 'the disk is nearly full' record -o disk/perf.data "$CALLGRAPH" spin 4000000
	expect_ge $(($(stat -f -c '%a * %S' disk))) $((48 * 1024)) "free bytes"
	report 3 disk/perf.data
	expect_match 'cut short, as the disk is nearly full' err
	expect_no_match 'has not finished' err
	expect_calls 1 'main;run_spin;spin'
	perf script -i disk/perf.data --itrace=ce -F flags,sym,ip,addr > calls.txt
	expect_match '=> .* spin$' calls.txt
}

check children_that_outlive_the_command_are_recorded
check children_that_outlive_the_recording_are_missed
check an_attach_takes_several_processes_and_their_children
check a_child_with_another_tracer_is_missed
check a_cgroup_is_recorded_with_those_below_it
check what_enters_a_cgroup_is_attached_or_missed
check what_enters_a_cgroup_wakes_the_recorder
check a_trigger_fires_in_what_enters_a_cgroup
check a_trigger_fires_once_in_each_thread_born_during_the_attach
check a_setuid_child_is_missed
check a_change_of_user_without_cap_sys_ptrace_is_missed
check filters_work_after_an_attach
check filters_work_in_the_threads_of_a_child
check context_switches_wait_for_the_recorder
check records_that_are_lost_at_the_end_are_missed
check a_stopped_recorder_does_not_freeze_a_service
check a_stalled_disk_does_not_freeze_a_service
check repeatable_runs_are_the_same
check runtimes_are_asked_for_their_names
check ends_at_a_duration
check ends_at_a_size
check ends_before_the_disk_is_full
finish
