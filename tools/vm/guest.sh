# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=dash
# The guest's process 1, in busybox's shell: load the module, run the command,
# unload the module, report on the console and power off.
# shellcheck source=/dev/null
. /run/vm/settings

port()
{
	local name

	while ! name=$(grep -lx "$1" /sys/class/virtio-ports/*/name 2>/dev/null); do
		sleep 0.1
	done
	name=${name%/name}
	echo "/dev/${name##*/}"
}

# On a time-out, show where each process is stuck.
watchdog()
{
	local task

	sleep "$VM_TIMEOUT"
	for task in /proc/[0-9]*/task/*; do
		[ -e "$task/exe" ] || continue
		echo "$task $(tr '\0' ' ' <"$task/cmdline") $(grep State "$task/status")"
		cat "$task/stack"
	done
	echo "vm: FAILED: timed out after $VM_TIMEOUT seconds; TIMEOUT= sets the limit"
	finish
}

finish()
{
	sync
	poweroff -f
}

run_command()
{
	local relay status

	# A port can be opened only once, so /dev/stderr has to be a pipe. Standard
	# output must not be one, or perf would record into it.
	mkfifo -m 666 /run/vm/err
	cat /run/vm/err >"$(port err)" &
	relay=$!
	mkdir /sys/fs/cgroup/command
	(
		echo 0 >/sys/fs/cgroup/command/cgroup.procs
		exec setsid /bin/bash /run/vm/command </dev/null >"$(port out)" 2>/run/vm/err
	)
	status=$?
	# Whatever it left running would keep the pipe open and the module in use.
	echo 1 >/sys/fs/cgroup/command/cgroup.kill
	wait $relay
	return $status
}

run_shell()
{
	stty -F /dev/hvc0 rows "${VM_SIZE% *}" cols "${VM_SIZE#* }"
	/usr/bin/setsid -wc /bin/bash --norc -i <>/dev/hvc0 >&0 2>&0
}

# The last references are dropped asynchronously.
unload()
{
	for _ in $(seq 100); do
		[ -d /sys/module/softpt ] || return 0
		rmmod softpt 2>/dev/null || sleep 0.2
	done
	echo "vm: FAILED: softpt is still in use after the command has ended"
}

# kmemleak ignores objects that are under five seconds old or changed since its last scan.
check_leaks()
{
	local file=/sys/kernel/debug/kmemleak

	[ -e $file ] || return 0
	sleep 5
	if ! echo scan >$file || ! echo scan >$file; then
		echo "vm: FAILED: kmemleak has turned itself off"
	elif grep '' $file; then
		echo "vm: FAILED: kmemleak found leaks"
	fi
}

# The kernel patches its text as a tracepoint gains its first and second probes. Parallel TCG
# can then go on running the INT3 that stood there meanwhile, and oops. So register two probes
# now, before the module's.
pin_tracepoints()
{
	local instance event

	for instance in /sys/kernel/tracing/instances/pin1 /sys/kernel/tracing/instances/pin2; do
		mkdir $instance
		echo 0 >$instance/tracing_on
		for event in sched/sched_switch exceptions/page_fault_user timer/hrtimer_expire_entry \
			signal/signal_deliver; do
			echo 1 >$instance/events/$event/enable
		done
	done
}

hostname softpt-guest
ip link set lo up
cd "$SOFTPT_SRC" || finish
[ "$VM_ACCEL" != tcg,multi ] || pin_tracepoints
# shellcheck disable=SC2086
if [ -n "$VM_LOAD" ] && ! insmod "$SOFTPT_KO" $VM_MODARGS; then
	dmesg | tail -n 5
	echo "vm: FAILED: cannot load $SOFTPT_KO $VM_MODARGS"
	finish
fi

[ "$VM_TIMEOUT" = 0 ] || watchdog &
if [ -s /run/vm/command ]; then
	run_command
else
	run_shell
fi
status=$?
unload
check_leaks
echo "vm: exit status $status"
finish
