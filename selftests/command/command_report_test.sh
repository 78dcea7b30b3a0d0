#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: slow quick(translate) cloud(the_timeline_*)
# softpt report: the call tree, the timeline and the flame graph.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"
. "$(dirname "$0")/lib/command.sh"

MAIN='_start;.*;main'

# picture FORMAT FILE [ARGUMENT...]: leaves what a parser finds in it in content.
picture()
{
	softpt report --format="$1" -o "$2" "${@:3}"
	python3 -S "$PROGS/read_report.py" "$2" > content
}

counts_are_exact()
{
	# All of two runs, which are mostly the dynamic linker's.
	[[ $1 != *32 ]] || may_step compat 600000
	record "$PROGS/$1" fib 15
	report 0
	expect_calls 1973 "$MAIN;run_fib(;fib)+"
	record "$PROGS/$1" spin 1000
	report 0
	expect_eq 2001 "$(sum 2 'run_spin;spin')" "instructions in spin"
	expect_match ";_start;.*;exit$" paths
}

the_tree_can_be_pruned_and_sorted()
{
	record --filter=main,run_clock,nap,spin "$CALLGRAPH" clock
	exits 0 softpt report --by=time --min-percent=30
	expect_match ' [3-9][0-9]{2}\.[0-9] ms +1 +nap$| s +1 +nap$' out
	expect_no_match ' spin$' out
	report 0 --depth=1
	expect_match ';main$' paths
	expect_no_match ';.*;' paths
}

the_vdso_is_decoded()
{
	record "$DYNAMIC" clock
	report 0
	expect_match 'run_clock;clock_gettime;(clock_gettime|\[vdso\])' paths
}

longjmp_unwinds_a_recursion()
{
	record "$CALLGRAPH" longjmp 600
	report 0
	expect_only_path 600 "$MAIN;run_longjmp;dive;leaf"
	expect_no_match '(;dive){5}' paths
}

exceptions_unwind_a_recursion()
{
	record --lossless "$PROGS/callgraph_throw"
	report 0
	expect_only_path 3 "$MAIN;demo::dive;demo::caught"
	expect_no_match '(;demo::dive){5}' paths
}

coroutines_keep_their_own_stacks()
{
	record "$CALLGRAPH" coroutines 600
	report 0
	expect_only_path 600 'callgraph;ping;leaf'
	expect_only_path 600 'callgraph;pong;fib'
	expect_only_path 600 "$MAIN;run_coroutines;spin"
}

goroutines_do_not_nest_in_the_scheduler()
{
	# Go starts threads and signals them as it pleases, and each may have to wait for a cache.
	may_step any 500
	record --lossless "$PROGS/goroutines"
	report 0
	expect_calls $((101 + 201 + 301 + 401)) main.depth
	expect_no_match 'runtime\.(schedule|newstack);.*main\.depth' paths
}

signal_handlers_nest_and_return()
{
	record "$CALLGRAPH" signal 20
	report 0
	expect_calls 20 "$MAIN;run_signal;.*;handler;leaf"
	expect_only_path 20 "$MAIN;run_signal;fib"
	expect_no_match 'handler;.*handler' paths
}

a_deep_recursion_is_folded()
{
	record "$CALLGRAPH" deep 5000
	report 0
	expect_match 'more than 511 deep' err
	expect_only_path 1 "$MAIN;run_deep;leaf"
}

stripped_functions_are_named_by_offset()
{
	local fib

	fib=$(nm "$DYNAMIC" | sed -n 's/^0*\(.*\) t fib$/\1/p')
	strip -o bare "$DYNAMIC"
	record ./bare fib 10
	report 0
	expect_calls 177 "bare\+0x$fib"
}

the_timeline_has_each_call()
{
	record --fine-time "$CALLGRAPH" threads 8
	picture timeline out.json
	expect_eq "67 67 67 67" \
		"$(awk '/;fib$/ && $3 > 0 { n[$2]++ } END { for (t in n) print n[t] }' content | xargs)" \
		"calls of fib that took time, in each thread"
}

the_timeline_can_hide_short_calls()
{
	local before=${EPOCHREALTIME/./} took

	record "$CALLGRAPH" clock
	picture timeline out.json --min-time=250000000
	took=$(awk '/;main;run_clock;nap$/ { print $3 }' content)
	expect_ge "$took" 300000000 "nanoseconds in nap"
	expect_ge $(((${EPOCHREALTIME/./} - before) * 1000)) "$took" "the elapsed time"
	expect_no_match ';spin$' content
}

# 392,835 calls would take over 50 MB.
a_long_timeline_thins_itself()
{
	local kept all

	need_long
	record "$CALLGRAPH" fib 26
	exits 0 softpt report --function=fib -o out.json
	expect_ge 50000000 "$(stat -c %s out.json)" "the limit on the size"
	expect_match 'leaves out all that took less than .*: [0-9,]+ of [0-9,]+ calls"' out.json
	kept=$(grep -c '^{"ph":"B"' out.json)
	all=$(sed -n 's/,//g; s/.*: \([0-9]*\) of \([0-9]*\) calls.*/\2 - \1/p' err)
	expect_eq "$kept" $((all)) "the calls that it says it has kept"
	expect_eq "$kept" "$(grep -c '^{"ph":"E"' out.json)" "the calls that end"
}

the_flame_graph_is_to_scale()
{
	record --filter=spin --filter=run_spin "$CALLGRAPH" spin 1000
	picture flame out.svg
	expect_eq "callgraph run_spin spin" "$(cut -f 3 content | xargs)" "the boxes"
	expect_match $'^box\t117[0-9]\tspin\t99.[0-9]%, 2,001 instructions, .*s, 1 call$' content
}

names_stay_text()
{
	local shown=$'<b>&\'"\\\\x1b[1m\\xff\303\251]]>'

	objcopy --redefine-sym run_spin=$'<b>&\'"\\\033[1m\377\303\251]]>' "$CALLGRAPH" '<a>"&'
	record './<a>"&' spin 20000
	report 0
	grep -qF ";main;$shown;spin" paths
	picture timeline out.json --min-time=1000
	grep -F ";main;$shown;spin" content | grep -qF $'\t<a>"&;'
	picture flame out.svg
	grep -qF $'\t'"$shown"$'\t' content
}

# peak_kib TURNS: the memory that a report on so long a run needs. Frequent times keep the
# report's list of calls since the last one, which can take up to 4 MiB, out of the figure.
peak_kib()
{
	record --lossless --fine-time "$DYNAMIC" bounce "$1"
	/usr/bin/time -f %M -o peak softpt report -o out
	cat peak
}

memory_stays_flat()
{
	local short long huge=/sys/kernel/mm/transparent_hugepage/enabled

	# Huge pages add 2 MiB here and there, depending on where ASLR puts things.
	if [[ -e $huge ]]; then
		at_exit "echo $(sed 's/.*\[\(.*\)\].*/\1/' "$huge") > $huge"
		echo never > "$huge"
	fi
	# The decoder sets up its caches after two million instructions, so both runs are longer.
	short=$(peak_kib 150000)
	long=$(peak_kib 450000)
	expect_ge $(($(stat -c %s perf.data) - $(stat -c %s perf.data.old))) $((3 << 19)) "extra trace"
	expect_ge $((short + 768)) "$long" "KiB for a short run, plus 768, against a long one"
}

check_engines counts_are_exact callgraph
check counts_are_exact callgraph32
check the_tree_can_be_pruned_and_sorted
check the_vdso_is_decoded
check longjmp_unwinds_a_recursion
check exceptions_unwind_a_recursion
check coroutines_keep_their_own_stacks
check goroutines_do_not_nest_in_the_scheduler
check_engines signal_handlers_nest_and_return
check a_deep_recursion_is_folded
check stripped_functions_are_named_by_offset
check the_timeline_has_each_call
check the_timeline_can_hide_short_calls
check a_long_timeline_thins_itself
check the_flame_graph_is_to_scale
check names_stay_text
check memory_stays_flat
finish
