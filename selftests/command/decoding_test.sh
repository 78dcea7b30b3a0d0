#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: slow quick(libipt_agrees:--engine=translate)
# softpt report decodes what libipt does, from each kind of file, and says what is missing.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"
. "$(dirname "$0")/lib/command.sh"

SIZE='[0-9.]+ (bytes|KiB|MiB)'

# libipt must have checked each instruction in the report.
expect_libipt_agrees()
{
	report 0
	exits 0 "$PROGS/softpt-judged" report
	expect_match "^libipt agrees on $(sum 3 '.*') instructions" err
}

libipt_agrees()
{
	record "$@" "$CALLGRAPH" threads 9
	expect_libipt_agrees
}

libipt_agrees_on_32_bit_code()
{
	may_step compat 600000
	record --filter='*' "$PROGS/callgraph32" signal 3
	expect_libipt_agrees
	expect_calls 3 'handler;leaf'
}

libipt_agrees_on_generated_code()
{
	record "$PROGS/jitdump"
	expect_libipt_agrees
}

the_total_is_what_softcount_counts()
{
	local counted

	record --lossless -- perf stat -x, -o counted -e softcount/instructions/u -- "$CALLGRAPH" "$@"
	report 0
	counted=$(awk -F, '/softcount/ { print $1 }' counted)
	expect_eq "$counted" "$(sum 2 callgraph)" "instructions since the exec"
}

perfs_samples_of_trace_are_reported()
{
	[[ $(trace_pmu) == intel_pt ]] || skip "the PMU is not called intel_pt"
	hide_kernel_symbols
	# The ring holds every sample, however late perf reads it.
	softpt "${PERF_RECORD[@]}" --aux-sample=16384 --mmap-pages=512 \
		-e "{$(pt_event),softcount/calls,period=${1}/u}" -- "$CALLGRAPH" fib 20 2> warnings
	expect_libipt_agrees
	# Samples that overlap count once, so there are no more calls than the program made.
	expect_ge 21891 "$(sum 1 fib)" "calls of fib"
	expect_ge "$(sum 1 fib)" "$2" "calls of fib"
}

perfs_directory_with_kcore_opens()
{
	need_long
	[[ $(trace_pmu) == intel_pt ]] || skip "the PMU is not called intel_pt"
	softpt perf record -q --kcore -e "$(pt_event)" -- "$CALLGRAPH" fib 10
	[[ -d perf.data/kcore_dir ]] || fail "perf made no directory"
	report 0
	expect_calls 177 fib
}

missing_code_is_shown_with_its_size_and_place()
{
	local format gap="$SIZE or [0-9.]+% of the trace skipped.* in thread [0-9]+ at [0-9.]+ .?s, after"

	# Another case may have left the program in the build-ID cache.
	export HOME=$PWD
	cp "$DYNAMIC" program
	record --no-buildid-cache ./program fib 15
	rm program
	mkdir directory
	mv perf.data directory/data
	for format in tree flame timeline; do
		exits 3 softpt report --format="$format" directory
		expect_match "/program is missing.*\\($gap" err
		expect_match "/program is missing.*\\($gap" out
	done
	# Decoding goes on as soon as the program calls the C library.
	report 3 directory
	expect_calls 1 __libc_start_main
}

a_map_names_generated_code()
{
	local map

	map=$(record "$PROGS/named_code")
	at_exit "rm -f $map"
	report 0
	expect_only_path 11 'main;JS:\*outer a\.js:1'
	expect_only_path 22 'a\.js:1;inner'
	expect_eq "33 44 1" \
		"$(sum 3 'a\.js:1|JS.*:1') $(sum 3 inner) $(sum 3 'main;\[generated\]')" "instructions"
	expect_no_match tenant paths
}

a_jitdump_names_each_function_that_had_the_address()
{
	record "$PROGS/jitdump"
	rm jit-*.dump
	report 0
	expect_calls 10 generated_one
	expect_calls 10 generated_two
	expect_eq "30 50" "$(sum 3 generated_one) $(sum 3 generated_two)" "instructions"
}

goroutines_keep_their_callers_among_threads()
{
	may_step any 500
	GOMAXPROCS=2 GODEBUG=asyncpreemptoff=1 record --lossless "$PROGS/waiters"
	report 0
	expect_only_path 6 'main\.first;main\.firstStep;main\.firstLeaf'
	expect_only_path 6 'main\.second;main\.secondStep;main\.secondLeaf'
}

# The reader of the timeline holds the report up, and so makes it a long one.
progress_shows_only_on_a_terminal()
{
	local slow_report='softpt report -f timeline -t 0 | { read -r; sleep 1; cat > /dev/null; }'

	record --lossless "$CALLGRAPH" fib 20
	script -qec "$slow_report" /dev/null > terminal
	expect_match "softpt: decoded [0-9]+% of $SIZE" terminal
	expect_eq $'\r\033[K' "$(tail -c 4 terminal)" "the end of the output"
	exits 0 bash -c "$slow_report"
	expect_eq "" "$(< err)" "messages"
}

check libipt_agrees --engine=translate
check libipt_agrees --compact --fine-time
check libipt_agrees --snapshot --buffer=16K
check libipt_agrees --engine=step --filter=worker,fib
check libipt_agrees_on_32_bit_code
check libipt_agrees_on_generated_code
check the_total_is_what_softcount_counts threads 12
check perfs_samples_of_trace_are_reported 500 21000
check perfs_directory_with_kcore_opens
check missing_code_is_shown_with_its_size_and_place
check a_map_names_generated_code
check a_jitdump_names_each_function_that_had_the_address
check goroutines_keep_their_callers_among_threads
check progress_shows_only_on_a_terminal
finish
