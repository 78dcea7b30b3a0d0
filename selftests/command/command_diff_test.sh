#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# softpt diff: the change in each function, the gate, and the first branch that differs.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"
. "$(dirname "$0")/lib/command.sh"

unset DEBUGINFOD_URLS

# Leaves two builds in old/ and new/, and their recordings in old.data and new.data.
record_both_builds()
{
	mkdir old new
	cp "$PROGS/profiled_static" old/bench
	cp "$PROGS/profiled_grown" new/bench
	record --lossless -o old.data old/bench
	record --lossless -o new.data new/bench
}

a_rebuild_shows_exactly_what_grew()
{
	record_both_builds
	exits 0 softpt diff --self old.data new.data
	expect_eq "+16,000 5,000 21,000 0 1,000 1,000 grows" "$(sed -n 2p out | xargs)" "the first row"
	expect_match '^ +\+100 +0 +100 +\+1 +0 +1  added$' out
	expect_no_match ' (leaf|even|odd|dive|main)$' out
	exits 0 softpt diff old.data new.data
	sed -n 4p out > first
	expect_match '^ +\+16,000 +(99|100)% +5,000 +21,000  grows \(profiled.c:[0-9]+\)$' first
	exits 0 softpt diff --fail-over=0% --function=leaf old.data new.data
	refuses 4 'grew by 16,000 \(320\.00%\)' \
		softpt diff --fail-over=1% --function=grows old.data new.data

	refuses 4 'gate fails: instructions grew by 1[56],[0-9]{3} .*limit is 1%' \
		softpt diff --fail-over=1% old.data new.data
	exits 0 softpt diff --fail-over=100 old.data new.data
	exits 0 softpt diff --fail-over=0% new.data old.data
	exits 0 softpt diff --fail-over=0% old.data old.data
	expect_match '^ +0 .* 0 .*\[total: \+0\.00%\]$' out
	refuses 1 'different builds' softpt diff --first old.data new.data

	# An offset means nothing in another build.
	strip old/bench new/bench
	exits 0 softpt diff old.data new.data
	expect_match '^ +\+1[56],[0-9]{3} .* bench\+\?$' out
	expect_no_match 'bench\+0x' out
}

# Each of these ends early, and so would pass for an improvement.
the_gate_wants_two_whole_runs()
{
	local program=$PROGS/profiled_static gate=(softpt diff --fail-over=1%) run

	record --lossless -o good "$program"
	exits 139 record -o crash "$program" crash
	exits 7 record -o fail "$program" fail
	record --snapshot -o snapshot "$program" deep
	record --filter=main -o filtered "$program"
	head -c -3000 good > partial

	refuses 3 'crash: the program died of SIGSEGV' "${gate[@]}" good crash
	expect_match 'the gate fails' err
	refuses 3 'fail: the program exited with status 7' "${gate[@]}" fail good
	refuses 3 'snapshot: it is a snapshot' "${gate[@]}" good snapshot
	refuses 3 'partial: .*(partial|cut)' "${gate[@]}" good partial
	refuses 3 'filtered: unlike the other, it traces through filters' "${gate[@]}" good filtered
	exits 0 softpt diff good crash
	expect_match '^\(crash: the program died of SIGSEGV' out

	for run in good crash snapshot; do
		softpt report -o "$run.pprof" "$run" 2> /dev/null
	done
	exits 3 softpt report -o partial.pprof partial
	exits 0 "${gate[@]}" good good.pprof
	refuses 3 'crash.pprof: the program died of SIGSEGV' "${gate[@]}" good.pprof crash.pprof
	refuses 3 'snapshot.pprof: it is a snapshot' "${gate[@]}" good.pprof snapshot.pprof
	refuses 3 'partial.pprof: .*(partial|cut)' "${gate[@]}" good.pprof partial.pprof
	exits 0 softpt report --format=timeline crash
	expect_match '^\{"ph":"i",.*"name":"Crash: died of SIGSEGV' out
	refuses 1 'cannot open nothing' "${gate[@]}" good nothing
}

# The program and the C library are at other addresses in each run, and interrupts fall anywhere.
the_first_difference_is_the_programs_own()
{
	local line run

	line=$(grep -n 'the runs differ here' "$PROGS/profiled.c.txt" | cut -d : -f 1)
	for run in 7a 7b 8a; do
		record --lossless -o "$run" "$PROGS/profiled" search "$run"
	done
	exits 0 softpt diff --first 7a 7b
	expect_match '^The runs took the same branches' out

	exits 0 softpt diff --first 7a 8a
	expect_match '^The runs first differ in thread 1\.1, after [0-9]{2},[0-9]{3} branches' out
	expect_eq "choose (profiled.c:$line) called by search" "$(sed -n 2,3p out | xargs)" "where"
	# The call needs a frame, which the compiler may count as the opening brace's.
	expect_match "^7a .* to choose \(profiled.c:($((line - 1))|$((line + 1)))\)$" out
	expect_match "^8a .* to choose \(profiled.c:$((line + 2))\)$" out
}

wrong_options_get_the_fix()
{
	refuses 2 'give two recordings' softpt diff one
	refuses 2 "--fail-over needs a number.*'1%%'" softpt diff --fail-over=1%% a b
	refuses 2 '--all needs --first' softpt diff --all a b
	refuses 2 'give --fail-over without it' softpt diff --first --fail-over=1 a b
}

check a_rebuild_shows_exactly_what_grew
check the_gate_wants_two_whole_runs
check the_first_difference_is_the_programs_own
check wrong_options_get_the_fix
finish
