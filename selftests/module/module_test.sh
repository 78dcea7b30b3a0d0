#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: quick long oldest
# Loading and unloading, and the module's parameters. SOFTPT_KO names the module's file.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"

readonly DEVICES=/sys/bus/event_source/devices

# Arranges for the module to be back when the case ends, however it does.
may_unload()
{
	can_reload || skip "set SOFTPT_KO to softpt.ko to test unloading"
	at_exit "rmmod softpt 2> /dev/null; insmod $SOFTPT_KO $(current_parameters)"
}

has_written_since()
{
	(($(statistic bytes) > $1))
}

# A stray trap flag would kill the busy process at once, and the sleeping one when it wakes.
unloading_waits_for_events_and_leaves_their_tasks_alive()
{
	local busy sleeping recorder bytes

	need_intel_pt
	may_unload
	mkfifo go
	exec 3<> go
	sh -c 'until [ -e stop ]; do :; done' &
	busy=$!
	"$PROGS/puppet_static" waits early <&3 &
	sleeping=$!
	bytes=$(statistic bytes)
	"${PERF_RECORD[@]}" -e "$(pt_event)" -S --per-thread -p "$sleeping,$busy" &
	recorder=$!
	at_exit "kill $busy $sleeping $recorder 2> /dev/null"
	wait_until has_written_since "$bytes"

	if rmmod softpt 2> refusal.txt; then
		fail "rmmod succeeded with events open"
	fi
	expect_match 'in use' refusal.txt

	kill "$recorder"
	wait "$recorder" || expect_eq 143 $? "perf's status"
	expect_translated
	wait_until rmmod softpt
	[[ ! -e $DEVICES/intel_pt && ! -e /sys/kernel/debug/softpt ]]
	touch stop
	echo >&3
	wait "$busy"
	wait "$sleeping"
}

name_follows_the_cpu()
{
	local expected=intel_pt

	may_unload
	if grep -qw intel_pt /proc/cpuinfo; then
		expected=softpt
	fi
	wait_until rmmod softpt
	insmod "$SOFTPT_KO"
	expect_eq "$expected" "$(trace_pmu)" "the PMU's name"
	expect_eq translate "$(< /sys/module/softpt/parameters/engine)" "the default engine"
}

name_can_be_chosen()
{
	may_unload
	wait_until rmmod softpt
	insmod "$SOFTPT_KO" name=other_pt
	expect_eq other_pt "$(trace_pmu)" "the PMU's name"
}

name_that_is_taken_fails_the_load()
{
	may_unload
	wait_until rmmod softpt
	if insmod "$SOFTPT_KO" name=software; then
		fail "the module loaded"
	fi
	[[ ! -e $DEVICES/softcount && ! -e /sys/kernel/debug/softpt ]]
}

bad_parameter_values_are_refused()
{
	local before setting

	before=$(current_parameters)
	for setting in engine=fast lossless=2 cache_mb=0 cache_mb=1025 name=other_pt; do
		if echo "${setting#*=}" > "/sys/module/softpt/parameters/${setting%=*}"; then
			fail "$setting was accepted"
		fi
	done
	expect_eq "$before" "$(current_parameters)" "the parameters"
}

hide_kernel_symbols
check_engines unloading_waits_for_events_and_leaves_their_tasks_alive
check name_follows_the_cpu
check name_can_be_chosen
check name_that_is_taken_fails_the_load
check bad_parameter_values_are_refused
finish
