#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# softpt report on a slow call and on a crash, and on a part of a recording.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"
. "$(dirname "$0")/lib/command.sh"

SOURCE=$PROGS/crash.c
SERVED=$tap_dir/served.data

# at FUNCTION COMMENT: the line of crash.c that has the comment, as the report names it.
at()
{
	echo "$1 at crash.c:$(grep -n -F "/* $2 */" "$SOURCE" | cut -d : -f 1)"
}

# expect_stack FRAME...: the first that the report shows, as far as it is in crash.c.
expect_stack()
{
	expect_eq "$(printf '%s\n' "$@")" \
		"$(sed -En '/^Its last/q; s,^  #[0-9]+ +(.* at ).*/(crash\.c:),\1\2,p' out)" "the stack"
}

# expect_last_branch TEXT
expect_last_branch()
{
	expect_eq "$1" "$(sed -n '/^Its last/,/^$/ { /^$/q; s/  */ /gp }' out | tail -n 1 | cut -c 2-)" \
		"the last branch"
}

# crash STATUS SIGNAL ARGUMENT...
crash()
{
	exits "$1" softpt record -- "$PROGS/crash" "${@:3}"
	expect_match "^softpt: process [0-9]+ died of $2 " err
	exits 0 softpt report
	head -n 1 out > first
	expect_match "^Process [0-9]+ died of $2 " first
	expect_match '^ Share +Instructions' out
}

CALLERS=("$(at serve 'the call of parse')" "$(at main 'the call of serve')")

a_bad_load_is_found()
{
	crash 139 SIGSEGV null
	expect_match ' at address 0x40\.$' first
	expect_stack "$(at parse 'the bad load')" "${CALLERS[@]}"
	expect_clean_trace
}

a_wild_call_is_found()
{
	crash 139 SIGSEGV wild
	expect_match '#0 +0x12345678, where there is no code' out
	expect_stack "$(at parse 'the wild call')" "${CALLERS[@]}"
	expect_last_branch "call * $(at parse 'the wild call') -> 0x12345678, where there is no code"
}

# The return faults, lands on no code, or runs code that it was not called from.
a_smashed_stack_is_rebuilt()
{
	local frames=("$(at copy_name 'the smashed return')" "$(at parse 'the call of copy_name')")

	[[ $1 != zero ]] || need_long
	[[ $1 != detour ]] || frames=("$(at detour 'the trap')" "${frames[@]}")
	crash "$2" "$3" "$1"
	expect_stack "${frames[@]}" "${CALLERS[@]}"
	expect_match '^  branch +copy_name at .* \([0-9]+ times\)$' out
}

a_crash_in_generated_code_is_found()
{
	crash 132 SIGILL generated
	expect_match ' at address 0x10000001\.$' first
	expect_match '#0 +\[generated\]' out
	expect_stack "$(at run_generated 'the call of new code')" \
		"$(at parse 'the call of run_generated')" "${CALLERS[@]}"
}

# The survivors write more trace than a snapshot holds, and than branches are usually followed in.
a_crash_of_a_grandchild_leads_the_report()
{
	may_step cold 200
	exits 0 softpt record "$@" -- \
		sh -c "($PROGS/crash wild; true); sleep 0.3; exec taskset 1 $CALLGRAPH fib 27"
	expect_match '^softpt: process [0-9]+ died of SIGSEGV .* at address 0x12345678; ' err
	exits 0 softpt report
	head -n 1 out > first
	expect_match '^Process [0-9]+ died of SIGSEGV .* at address 0x12345678\.$' first
	expect_stack "$(at parse 'the wild call')" "${CALLERS[@]}"
	expect_last_branch "call * $(at parse 'the wild call') -> 0x12345678, where there is no code"
	(($# == 0)) || return 0
	exits 0 softpt report --last=1
	expect_eq "died exited" "$(awk '/^Process/ { print $3 }' out | xargs)" "the endings"
	exits 3 softpt diff --fail-over=1% perf.data perf.data
	expect_match 'had a process that died of SIGSEGV' err
}

a_handler_that_aborts_hides_nothing()
{
	crash 134 SIGABRT handled
	expect_no_match address first
	expect_stack "$(at give_up 'the abort')" "$(at parse 'the bad load')" "${CALLERS[@]}"
	expect_match 'a signal handler' out
}

the_thread_that_got_the_signal_is_found()
{
	may_step cold 200
	crash 139 SIGSEGV null thread
	expect_match '^Thread [0-9]+ \(crash\) got the signal in' out
	expect_stack "$(at parse 'the bad load')" "${CALLERS[0]}" "$(at serve_later 'the later call')"
	exits 0 softpt report --last=1
	expect_eq 5 "$(grep -c ^Thread out)" threads
}

any_recording_has_an_end()
{
	exits 7 softpt record -- "$PROGS/crash" not
	expect_no_match died err
	exits 0 softpt report --last=3
	expect_match '^Process [0-9]+ exited with status 7' out
	expect_match '#0 +_[eE]xit ' out
	expect_eq 3 "$(grep -c ' -> ' out)" branches
}

# Of 30 requests, number 5 runs new code, 10 has 1,000 times the work, and 20 sleeps.
served()
{
	[[ -e $SERVED ]] || cold=1 record -o "$SERVED" -- "$PROGS/requests" 30 1500
	ln -s "$SERVED" perf.data
}

# slowest NUMBER: prints the rows of that call, with single spaces.
slowest()
{
	sed -n "/^Slowest $1:/,/^\$/ { s/  */ /g; s/^ //p }" out
}

# cut_to NUMBER: prints the options that select that call.
cut_to()
{
	sed -n "s/^Slowest $1: //p" out
}

the_percentiles_are_exact()
{
	local usual extra

	served
	report 0 --function=request
	extra=$(sum 2 'request;parse')
	exits 0 softpt report --slowest=parse --by=instructions
	expect_match '^parse: 30 calls$' out
	read -r _ usual p99 most < <(grep ^Instructions out | tr -d ,)
	expect_eq "$extra $most" "$((29 * usual + most)) $p99" "instructions in all calls, and p99"
	expect_eq 0 $(((most - usual) % (100000 - 100))) "instructions beyond whole turns"
}

the_callee_that_did_more_is_named()
{
	served
	exits 0 softpt report --slowest=request --by=instructions
	slowest 1 > rows
	expect_match ' 1 1 parse$' rows
	expect_no_match 'respond|cold' rows
}

# A busy host can make any call slow, so the sleep is looked for among all three.
the_sleep_is_named()
{
	served
	exits 0 softpt report --slowest=request
	for call in 1 2 3; do slowest "$call"; done > rows
	expect_match ' 1 1 respond$' rows
	expect_match ' 1 - flush_log$' rows
	expect_match '^(1\.[5-9]|[2-9]\.[0-9]|[0-9]{2,}\.[0-9]) s - 0 - 1 - \[asleep\]$' rows
}

translating_is_left_out()
{
	served
	exits 0 softpt report --slowest=cold
	expect_match 'leave out .* translating' out
	tr ,= '  ' < <(cut_to 1) | cat - <(grep ^Time out) | xargs | awk '{
		ns = $7 * ($8 == "s" ? 1e9 : $8 == "ms" ? 1e6 : $8 == "us" ? 1e3 : 1)
		exit !(ns < 0.9 * ($5 - $4) * 1e9)
	}' || fail "$(< out)"
}

a_timeline_can_be_cut_to_one_call()
{
	local options most

	served
	exits 0 softpt report --slowest=request --by=instructions
	read -ra options < <(cut_to 1)
	most=$(awk '/^Instructions/ { gsub(",", ""); print $4 }' out)
	exits 0 softpt report --format=timeline "${options[@]}" --function=request -o one.json
	"$PROGS/read_report.py" one.json | cut -f 4,5 | sed 's/\t.*;main;/ /' | grep ' ' > slices
	expect_eq "request;parse request respond" "$(cut -d ' ' -f 2 slices | xargs)" slices
	expect_eq "$most" "$(awk '!/;/ { sum += $1 } END { print sum }' slices)" instructions
}

a_timeline_shows_sleep()
{
	served
	exits 0 softpt report --format=timeline --function=flush_log
	expect_match '"dur":[1-9][0-9]{6,}\.[0-9]+,"name":"\[asleep\]"' out
}

the_parts_add_up()
{
	local all parts=0 middle tid

	record -- "$CALLGRAPH" threads 8
	report 0
	all=$(sum 3 '.*')
	exits 0 softpt report --slowest=worker
	middle=$(cut_to 1 | sed 's/.*,//')
	for time in ",$middle" "$middle,"; do
		report 0 --time="$time"
		parts=$((parts + $(sum 3 '.*')))
	done
	expect_eq "$all" "$parts" "instructions before and after"
	exits 0 softpt report --function=worker --last=1
	tid=$(awk '/^Thread/ { print $2; exit }' out)
	report 0 --tid="$tid" --function=fib
	expect_calls 67 fib
	expect_eq "$(sum 3 fib)" "$(sum 3 '.*')" "instructions of fib alone"
}

mistakes_get_a_fix()
{
	served
	refuses 1 "no function 'requests' ran; did you mean 'request'" \
		softpt report --slowest=requests
	refuses 1 "no function 'nothing' ran" softpt report --function=nothing
	refuses 1 'no such thread ran' softpt report --tid=1
	refuses 1 'at that --time; the trace has [0-9.]+,[0-9.]+' softpt report --time=999s,
	refuses 1 "no call of '_start' both begins and ends" softpt report --slowest=_start
	refuses 2 'needs FROM,TO' softpt report --time=5
	refuses 2 'leave out --format' softpt report --last=5 --format=flame
}

check a_bad_load_is_found
check a_wild_call_is_found
check a_smashed_stack_is_rebuilt smash 139 SIGSEGV
check a_smashed_stack_is_rebuilt zero 139 SIGSEGV
check a_smashed_stack_is_rebuilt detour 132 SIGILL
check a_crash_in_generated_code_is_found
check a_crash_of_a_grandchild_leads_the_report
check a_crash_of_a_grandchild_leads_the_report --snapshot --buffer=256K
check a_handler_that_aborts_hides_nothing
check the_thread_that_got_the_signal_is_found
check any_recording_has_an_end
check the_percentiles_are_exact
check the_callee_that_did_more_is_named
check the_sleep_is_named
check translating_is_left_out
check a_timeline_can_be_cut_to_one_call
check a_timeline_shows_sleep
check the_parts_add_up
check mistakes_get_a_fix
finish
