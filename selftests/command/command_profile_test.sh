#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# softpt report: flat, folded and Callgrind profiles, inlined frames, and coverage.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"
. "$(dirname "$0")/lib/command.sh"

PROFILED=$PROGS/profiled_static

# line_with TEXT: its number in profiled.c.
line_with()
{
	grep -nF "$1" "$PROGS/profiled.c.txt" | cut -d : -f 1
}

# Most cases read the same recording.
record_threads()
{
	[[ -e ../threads.data ]] || record -o ../threads.data "$PROFILED" threads
	cp ../threads.data perf.data
}

flat_and_folded_add_up_the_threads()
{
	record_threads
	exits 0 softpt report --format=flat --min-percent=0
	expect_match '% +15,000 +15,000 .*s +3,000  grows$' out
	expect_match '% +6,006 +6,006 .*s +3,003  leaf$' out
	expect_match 's +153  even$' out
	awk 'NR > 1 { gsub(",", ""); print $2 }' out > self
	sort --check --numeric-sort --reverse self

	exits 0 softpt report --format=folded
	expect_match '^profiled_static;.*;work;grows 15000$' out
	expect_match ';work(;dive){10};leaf 6$' out
	expect_eq "$(awk '{ n += $1 } END { print n }' self)" \
		"$(awk '{ n += $NF } END { print n }' out)" "the sum of the paths"
}

flat_is_exact_beyond_the_depth_of_the_tree()
{
	record "$PROFILED" deep
	exits 0 softpt report --format=flat --min-percent=0
	expect_match ' 2,001  dive$' out
	expect_match '% +2 +2 .* 1  leaf$' out
}

inlined_functions_get_frames_on_request()
{
	local whole

	record_threads
	report 0
	whole=$(sum 3 '.*')
	expect_no_match 'inlined' paths
	report 0 --inline
	expect_eq 21000 "$(sum 3 'work;outer \(inlined\);inner \(inlined\)')" "inner's instructions"
	expect_eq 12000 "$(sum 3 'work;outer \(inlined\)')" "outer's"
	expect_calls 3000 'work;outer \(inlined\);leaf'
	expect_only_path 3000 'work;grows'
	expect_only_path 153 'work;even'
	expect_eq "$whole" "$(sum 3 '.*')" "all instructions"
	exits 0 softpt report --inline --format=flat
	expect_match '% +12,000 +39,000 .* -  outer \(inlined\)$' out
}

callgrind_has_each_line_and_call()
{
	record_threads
	exits 0 softpt report --format=callgrind -o profile
	python3 -S "$PROGS/read_callgrind.py" profile profiled.c > lines
	expect_match "^self work $(line_with "inner's line") 21000$" lines
	expect_match "^call work $(line_with "outer's call") leaf 3000 6000$" lines
	expect_match '^call even [0-9]+ odd 150 ' lines
	expect_eq "$(awk '$1 == "self" && $2 ~ /^(even|odd)$/ { n += $4 } END { print n }' lines)" \
		"$(awk '$2 == "work" && $4 == "even" { print $6 }' lines)" "a call with its tail calls"
}

callgrind_itself_counts_the_same()
{
	need_long
	record "$PROFILED"
	exits 0 softpt report --format=callgrind -o ours
	valgrind -q --tool=callgrind --separate-recs=1 --callgrind-out-file=theirs "$PROFILED"
	# Valgrind has another CPU, for which the C library chooses other string functions.
	python3 -S "$PROGS/read_callgrind.py" ours profiled.c | grep -v '^call main' > ours.txt
	python3 -S "$PROGS/read_callgrind.py" theirs profiled.c | grep -v '^call main' > theirs.txt
	expect_ge "$(wc -l < ours.txt)" 30 "lines and calls"
	diff <(grep -v '^self main' theirs.txt) <(grep -v '^self main' ours.txt)

	exits 0 callgrind_annotate --auto=no --inclusive=yes ours
	expect_eq "" "$(< err)" "warnings"
	expect_match '^ *5,000 .*profiled.c:grows ' out
}

# cover [PROGRAM]: leaves the tracefile in info.
cover()
{
	mkdir progs
	cp "$PROGS/${1:-covered}.c.txt" "progs/${1:-covered}.c"
	record "$PROGS/${1:-covered}"
	exits 0 softpt report --format=lcov -o info
}

coverage_agrees_with_gcov()
{
	cover
	expect_eq SF:progs/covered.c "$(grep ^SF: info)" "the files"
	# The two tell the ways of a branch apart differently, so each line's are sorted.
	awk -F '[: ]+' '
		$1 == "function" { print "function", $2, $4 }
		$1 == "branch" { print "branch", line, $3 == "taken" ? $4 : "-" }
		$1 == "" && $2 != "-" { line = $3; print "line", line, $2 + 0 }
	' "$PROGS/covered.gcov" | sort > theirs
	awk -F '[:,]' '
		$1 == "FNDA" { print "function", $3, $2 }
		$1 == "BRDA" { print "branch", $2, $5 }
		$1 == "DA" { print "line", $2, $3 }
	' info | sort > ours
	expect_ge "$(grep -c ' [0-]$' theirs)" 10 "what never ran"
	expect_eq "" "$(comm -23 theirs ours)" "what only gcov has"
	# A function's braces have code, which gcov leaves out.
	comm -13 theirs ours | while read -r kind line _; do
		[[ $kind == line && $(sed -n "${line}p" progs/covered.c) == [{}] ]] ||
			fail "gcov has no such $kind: $line"
	done
}

optimised_coverage_never_contradicts_gcov()
{
	cover optimised
	awk -F '[: ]+' '
		$1 == "function" { print "function", $2, ($4 > 0) }
		$1 == "" && $2 != "-" { print "line", $3, ($2 + 0 > 0) }
	' "$PROGS/optimised.gcov" | sort > theirs
	awk -F '[:,]' '
		$1 == "FNDA" { print "function", $3, ($2 > 0) }
		$1 == "DA" { print "line", $2, ($3 > 0) }
	' info | sort > ours
	expect_eq "" "$(awk '{ print $1, $2, !$3 }' ours | grep -Fxf theirs)" "contradictions"
	expect_ge "$(comm -12 theirs ours | wc -l)" 20 "what both have"
	expect_match '^function never_called 0$' ours
	expect_match '^function specialised 1$' ours

	# What lcov 2 checks: a line has run if and only if one of its branches was evaluated.
	expect_eq "" "$(awk -F '[:,]' '
		$1 == "BRDA" { evaluated[$2] += $5 }
		$1 == "DA" { runs[$2] = $3 }
		END { for (n in evaluated) if (!(n in runs) || !runs[n] != !evaluated[n]) print n }
	' info)" "lines that disagree with their branches"
}

genhtml_reads_the_coverage()
{
	need_long
	cover
	exits 0 genhtml --branch-coverage -o html info
	expect_match 'functions\.*: 83\.3% \(5 of 6 functions\)' out
	expect_no_match 'WARNING|ERROR' err
}

coverage_says_what_it_lacks()
{
	cp "$PROGS/covered" .
	record --filter=collatz ./covered
	refuses 1 'are not here.*progs/covered.c' softpt report --format=lcov -o info
	[[ ! -e info ]]
	exits 0 softpt report --format=lcov --source=progs
	expect_match '^# Incomplete: the recording has filters' out
	expect_match '^FNDA:[1-9][0-9]*,collatz$' out
	strip covered
	refuses 1 'no source lines for covered .*build with -g' softpt report --format=lcov
}

every_format_says_what_is_missing()
{
	local format

	record_threads
	truncate -s -3000 perf.data
	for format in tree flat folded flame callgrind; do
		exits 3 softpt report --format="$format"
		expect_match 'Incomplete: ' out
	done
	exits 3 softpt report --format=lcov --source=/
	expect_match '^# Incomplete: ' out
}

wrong_options_get_the_fix()
{
	refuses 2 '--inline is for the formats tree, flat' softpt report --inline -f lcov
	refuses 2 'leave out --by=time' softpt report --by=time -f callgrind
	refuses 2 '--source needs --format=lcov' softpt report --source=.
}

check flat_and_folded_add_up_the_threads
check flat_is_exact_beyond_the_depth_of_the_tree
check inlined_functions_get_frames_on_request
check callgrind_has_each_line_and_call
check callgrind_itself_counts_the_same
check coverage_agrees_with_gcov
check optimised_coverage_never_contradicts_gcov
check genhtml_reads_the_coverage
check coverage_says_what_it_lacks
check every_format_says_what_is_missing
check wrong_options_get_the_fix
finish
