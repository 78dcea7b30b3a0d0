#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Whose function a cost is: the blame of softpt diff, --my-code, and pprof files.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"
. "$(dirname "$0")/lib/command.sh"

unset DEBUGINFOD_URLS

# Leaves old.data, new.data and their profiles, whose program is gone. The C library is linked in.
recorded()
{
	if [[ ! -e ../new.pprof ]]; then
		cp "$PROGS/regressed_static" ../bench
		record -o ../old.data ../bench 0
		record -o ../new.data ../bench 3
		softpt report -o ../old.pprof ../old.data
		softpt report -o ../new.pprof ../new.data
	fi
	cp ../{old,new}.{data,pprof} .
}

the_caller_of_the_allocator_is_blamed()
{
	recorded
	exits 4 softpt diff --fail-over=1% old.data new.data
	mv out of_recordings
	sed -n 4p of_recordings > first
	expect_match '^ +\+[0-9,]+ +100% .*  tally \(regressed.c:[0-9]+\)$' first
	expect_match '^ +called by bench_tally < main$' of_recordings
	expect_match ' in calls of (__)?strdup \(0, now 600\)$' of_recordings
	grep -A 1 '^ *Self' of_recordings > first
	expect_no_match ' tally$' first

	mv ../bench away
	at_exit "mv $PWD/away $PWD/../bench"
	exits 4 softpt diff --fail-over=1% old.pprof new.pprof
	expect_eq "$(< of_recordings)" "$(< out)" "the comparison of the profiles"
	exits 4 softpt diff --fail-over=1% -o out.md old.pprof new.pprof
	expect_match '^\*\*The gate fails:\*\* instructions grew' out.md
	expect_match '^\| .tally. in .regressed.c:[0-9]+. \| \+[0-9,]+ \| 100% ' out.md
	exits 0 softpt diff -o out.json old.pprof new.pprof
	expect_match '^  \{"name": "tally", .*"callers": \["bench_tally", "main"\]' out.json
	exits 0 softpt diff -o out.svg old.pprof new.pprof
	expect_match '<title>tally$' out.svg
	refuses 1 'is the recording itself' softpt diff -o old.pprof old.pprof new.pprof
}

# one_benchmark_can_be_gated KIND
one_benchmark_can_be_gated()
{
	recorded
	exits 0 softpt diff --fail-over=0% --function=bench_sort {old,new}."$1"
	refuses 4 'grew by' softpt diff --fail-over=1% --function=bench_tally {old,new}."$1"
	refuses 1 "did you mean 'bench_sort'" softpt diff --function=bench_srot {old,new}."$1"
}

a_profile_gives_the_reports_of_its_recording()
{
	local format

	recorded
	for format in tree flat folded flame; do
		expect_eq "$(softpt report -m 0 -f "$format" new.data)" \
			"$(softpt report -m 0 -f "$format" new.pprof)" "the $format"
	done
	refuses 1 "no counts for each line; run 'softpt profile --format=lcov'" \
		softpt report -f lcov new.pprof
	refuses 1 "--format=timeline needs a file from 'softpt record'" \
		softpt report -f timeline new.pprof
	refuses 1 "--tid needs a file from 'softpt record'" softpt report --tid=1 new.pprof
	refuses 1 'profile with --inline' softpt report --inline new.pprof
	refuses 1 "--first needs files from 'softpt record'" softpt diff --first {old,new}.pprof
	head -c -20 new.pprof > cut.pprof
	refuses 1 'cut.pprof is damaged or cut short' softpt diff --fail-over=1% old.pprof cut.pprof
	softpt report --function=step -o part.pprof new.pprof
	refuses 3 'it traces .* in calls of step' softpt diff --fail-over=1% old.pprof part.pprof
}

an_inlined_function_can_be_selected()
{
	recorded
	report 0 --function=checksum new.data
	expect_eq $((200 * (8 + 3))) "$(sum 3 '.*')" "the instructions of checksum and step"
	expect_calls 200 'tally;checksum \(inlined\);step'
	softpt report --inline -o inline.pprof new.data
	exits 0 softpt diff --fail-over=0% --function=checksum old.data inline.pprof
	expect_match '^0 instructions \(\+0.00%\), from 2,200 to 2,200$' out
	may_step flags 300
	exits 0 softpt record --trigger=checksum ../bench
	expect_match 'snapshot 1: checksum was called' err
}

my_code_gets_the_work_of_libraries()
{
	local tally sort whole mine='bench bench_sort bench_tally by_value main step tally'

	recorded
	report 0 --function=bench_sort new.data
	sort=$(sum 3 '.*')
	report 0 new.data
	whole=$(sum 3 '.*') tally=$(sum 2 tally)

	report 0 --my-code new.pprof
	expect_eq "$mine" "$(sed 's/.*[ ;]//' paths | LC_ALL=C sort | xargs)" "the functions"
	expect_eq "$whole" "$(sum 3 '.*')" "all instructions"
	expect_eq $((tally - 200 * 3)) "$(sum 3 tally)" "those of tally and the allocator"
	expect_eq "$sort" "$(sum 3 'bench_sort|by_value')" "those of bench_sort and qsort"

	softpt report --my-code -o out.json new.data
	"$PROGS/read_report.py" out.json > slices
	expect_eq "${mine#bench }" "$(sed 's/.*;//' slices | LC_ALL=C sort -u | xargs)" "the slices"
	expect_match "	$sort	bench;main;bench_sort$" slices
	exits 0 softpt report --my-code --slowest=main --by=instructions new.data
	expect_match '  tally$' out
	expect_no_match 'free|alloc|strdup|qsort' out
	exits 0 softpt report --my-code -f callgrind new.data
	expect_eq "$mine" "$(sed -n 's/^fn=//p' out | LC_ALL=C sort -u | xargs)" "Callgrind's functions"
	expect_eq $((tally - 200 * 3)) "$(awk '/^fn=tally$/ { getline; print $2 }' out)" "its cost"
}

an_interpreter_gets_advice()
{
	cp "$PROGS/regressed_static" python3.12
	record ./python3.12
	exits 0 softpt report
	expect_match '^\(This is mostly an interpreter; .* --runtime-names\.\)$' out
	exits 0 softpt report -o out.svg
	expect_match 'with --runtime-names$' err
}

check the_caller_of_the_allocator_is_blamed
check one_benchmark_can_be_gated data
check one_benchmark_can_be_gated pprof
check a_profile_gives_the_reports_of_its_recording
check an_inlined_function_can_be_selected
check my_code_gets_the_work_of_libraries
check an_interpreter_gets_advice
finish
