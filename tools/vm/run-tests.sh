#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# run-tests.sh QUEUE: test.py's agent in a guest. Runs each command QUEUE/0, QUEUE/1 and so on
# that no other copy of the guest has taken. A command is words for env(1), between NULs.
. "${0%/*}/../../selftests/lib/parameters.sh"

queue=$1

# A line for test.py, marked with the record separator.
tell()
{
	printf '\036%s\n' "$*"
}

# What the condition of a skip can ask about.
traits()
{
	if [ -z "${SOFTPT_ACCEL-}" ]; then
		echo host
	else
		echo "$SOFTPT_ACCEL" "linux-$(uname -r | grep -Eo '^[0-9]+\.[0-9]+')"
		grep -q GenuineIntel /proc/cpuinfo && echo intel || echo amd
		[[ $SOFTPT_KERNEL != */kernel-debug ]] || echo debug
		[ "$(nproc --all)" != 1 ] || echo one-cpu
		grep -ow kvm-clock /sys/devices/system/clocksource/*/available_clocksource
	fi
	echo ${LONG:+long} ${ICOUNT:+icount}
}

tell traits "$(traits | xargs)"
for ((n = 0; ; n++)); do
	[ -e "$queue/$n" ] || break
	mkdir "$queue/taken/$n" 2>/dev/null || continue
	mapfile -d '' command <"$queue/$n"
	before=$(current_parameters)
	tell start $n
	[ "$HOSTNAME" != softpt-guest ] || echo "selftests: ${command[*]}" >/dev/kmsg
	# A test may reopen its output, which a pipe allows and the guest's port does not.
	env "${command[@]}" 2>&1 </dev/null | cat
	status=${PIPESTATUS[0]}
	# Tests share a guest in no fixed order, so each must leave the module as it found it.
	after=$(current_parameters)
	if [ "$after" = "$before" ]; then
		tell end "$status"
	else
		tell end "$status" "it left the parameters '$after' in place of '$before'"
	fi
done
