#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: slow quick(replays:threads) cloud(replays:threads)
# Stock rr records and replays under "softpt rr". At each event of a replay, rr itself compares the
# count of branches and all registers with those of the recording.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"
. "$(dirname "$0")/lib/command.sh"

export _RR_TRACE_DIR=.
# The second option has it compare its model of the address space with the kernel's, too.
RR=(softpt rr --fatal-errors --check-cached-mmaps --suppress-environment-warnings)

# may_stop COUNT: the program starts, and rr takes it to COUNT places between system calls. For
# each, it goes the last hundred branches with a breakpoint and the trap flag.
may_stop()
{
	may_step cold $((200 + 20 * $1))
	may_step sample $((100 + 4 * $1))
	# How often the breakpoint hits depends on where a signal has found the program.
	may_step_racy instruction $((300 + 100 * $1))
	may_step_racy flags $((200 * $1))
}

# events REGEX: prints how many the recording has.
events()
{
	grep -Ec "event:\`($1)" events.txt || true
}

# replays ACTION [OPTION]
replays()
{
	expect_eq N "$(< /sys/module/softpt/parameters/generic)" "the parameter generic"
	"${RR[@]}" record "${@:2}" "$PROGS/replayed" "$1" > recorded.txt
	"${RR[@]}" replay --autopilot > replayed.txt
	expect_match '^threads [0-9a-f]+$' recorded.txt
	cmp recorded.txt replayed.txt

	softpt rr dump > events.txt
	expect_ge "$(events SCHED)" 5 "preemptions"
	[[ $1 != family ]] || expect_eq 10 "$(events 'SIGNAL: SIGALRM\(async')" "signals"
	expect_eq $(($# == 1)) $(($(events SYSCALLBUF_FLUSH) > 0)) "use of the system call buffer"
	may_stop "$(events 'SCHED|SIGNAL:')"
}

# debug: runs the gdb commands on standard input in a replay of "journey", from its main().
# That has 6 million branches, of which may_stop lets a few thousand be stepped.
debug()
{
	cat > commands.gdb
	"${RR[@]}" record "$PROGS/replayed" journey
	# rr has gdb connect just before the first "continue" of its command line.
	"${RR[@]}" replay -- -nx -batch -ex 'break main' -ex continue -ex 'source commands.gdb' \
		> gdb.txt 2>&1 || fail "$(< gdb.txt)"
	may_stop 10
}

# expect_stops VALUES: of the variable "watched", at each stop.
expect_stops()
{
	expect_eq "$1" "$(sed -n 's/^at //p' gdb.txt | xargs)" "$(< gdb.txt)"$'\n'"the stops"
}

gdb_goes_back_to_a_breakpoint_and_on_to_a_watchpoint()
{
	debug <<-'END'
		break milestone
		continue
		continue
		printf "at %d\n", watched
		reverse-continue
		printf "at %d\n", watched
		delete
		watch -location watched
		continue
		printf "at %d\n", watched
		continue
		printf "at %d\n", watched
	END
	expect_stops '22 11 22 33'
	expect_match '^Hardware watchpoint .* watched' gdb.txt
}

# The library is in rr alone: the program keeps what the user preloads.
needs_no_privilege_and_leaves_the_program_alone()
{
	local bin

	bin=$(dirname "$(command -v softpt)")
	invite_nobody
	# Once installed, the library is under lib/.
	cp "$bin/rr-counters.so" . || cp "$bin/../lib/softpt/rr-counters.so" .
	set_sysctl perf_event_paranoid 1
	may_stop 0
	exits 0 "${NOBODY[@]}" env LD_PRELOAD=libm.so.6 ./softpt rr record -o trace env
	expect_match '^LD_PRELOAD=.*libm\.so\.6' out
	expect_no_match rr-counters out
	mv out recorded.txt
	exits 0 "${NOBODY[@]}" ./softpt rr replay --autopilot trace
	cmp recorded.txt out
}

refusals_name_the_fix()
{
	may_stop 0
	refuses 2 'give the arguments for rr' softpt rr
	refuses 1 'install the package rr' env PATH=/nowhere "$(command -v softpt)" rr record true
	refuses 69 'leave out -A' softpt rr -A zen record true
	refuses 69 'sudo modprobe softpt' unshare --mount sh -c \
		'mount -t tmpfs none /sys/bus/event_source/devices && softpt rr record true'
}

check replays threads
check replays family
check replays family --no-syscall-buffer
check gdb_goes_back_to_a_breakpoint_and_on_to_a_watchpoint
check needs_no_privilege_and_leaves_the_program_alone
check refusals_name_the_fix
finish
