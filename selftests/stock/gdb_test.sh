#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: slow quick(translate steps_stops_and_goes_back)
# Stock gdb records with "record btrace pt", and its histories have no gaps.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"

# debug ACTION: runs the gdb commands on standard input, from the start of puppet's ACTION.
debug()
{
	need_intel_pt
	set_param engine "$ENGINE"
	# gdb's breakpoints, in the dynamic linker and the threads library too.
	may_step instruction 30
	{
		printf '%s\n' "tbreak *$1" run 'record btrace pt'
		printf 'set record %s-history-size unlimited\n' function-call instruction
		cat
	} > commands.gdb
	gdb -nx -batch -x commands.gdb --args "$PROGS/puppet_static" "$1" last > gdb.txt 2>&1 ||
		fail "$(< gdb.txt)"
	expect_no_match 'decode error|\([1-9][0-9]* gaps\)' gdb.txt
}

steps_stops_and_goes_back()
{
	debug early <<-'END'
		stepi 3
		info record
		set $third = $pc
		stepi
		reverse-stepi
		printf "went back: %d\n", $pc == $third
		record goto end
		next
		tbreak last
		continue
		info record
		record function-call-history 1,6
		record instruction-history 1,4
		tbreak work
		reverse-continue
	END
	expect_match '^Recorded 3 instructions .*\(0 gaps\)' gdb.txt
	expect_match '^went back: 1' gdb.txt
	expect_match '^Recorded [0-9]{3,} instructions .*\(0 gaps\)' gdb.txt
	expect_eq 'early work early work early main' \
		"$(awk '/^[0-9]\t[a-z]+$/ { print $2 }' gdb.txt | xargs)" "the call history"
	expect_match $'^1\t +0x[0-9a-f]+ <early\\+0>' gdb.txt
	expect_match '^Temporary breakpoint [0-9]+, work ' gdb.txt
}

stops_at_a_watchpoint()
{
	local hardware=1

	# A hardware watchpoint that fires during a step crashes a TCG guest.
	if [[ $ENGINE == step ]] && is_emulated; then
		hardware=0
	fi
	debug early <<-END
		set can-use-hw-watchpoints $hardware
		watch total
		continue
		continue
		record function-call-history
		info record
	END
	expect_match '^New value = 3' gdb.txt
	expect_match '^Recorded [0-9]+ instructions in 4 functions \(0 gaps\)' gdb.txt
	((!hardware)) || expect_match '^Hardware watchpoint .*: total' gdb.txt
}

records_each_thread()
{
	debug busy_threads <<-'END'
		break *in_thread
		continue
		delete
		set scheduler-locking on
		finish
		record function-call-history 1
		set scheduler-locking off
		tbreak last
		continue
		info record
	END
	expect_eq 100 "$(grep -c $'^[0-9]*\twork$' gdb.txt)" "calls of work in one thread"
	expect_match '^Recorded [0-9]{3,} instructions .*\(0 gaps\) for thread 1 ' gdb.txt
}

check_engines steps_stops_and_goes_back
check_engines_if_long stops_at_a_watchpoint
check_engines_if_long records_each_thread
finish
