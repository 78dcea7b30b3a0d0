#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: slow
# tags: quick(translate lists_a_directory follows_threads_forks_and_signals
# tags:     generated_code_decodes_through_jitdump)
# Stock perf records real programs, and decodes them without an error.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"

lists_a_directory()
{
	pt_record '' -- ls -l /usr > listing
	expect_eq "$(ls -l /usr)" "$(< listing)" "the listing"
	expect_clean_trace
}

compresses_a_file()
{
	head -c 20000 /usr/share/common-licenses/GPL-3 > text
	pt_record '' -- gzip -k text
	gzip -dc text.gz | cmp - text
	expect_clean_trace
}

runs_a_pipeline()
{
	pt_record '' -- sh -c 'echo one two | wc -w' > count
	expect_eq 2 "$(< count)" "the pipeline's output"
	expect_clean_trace
	expect_match '^ *wc ' branches.txt
}

follows_threads_forks_and_signals()
{
	pt_record '' -- "$PROGS/puppet" threads forks signals
	expect_clean_trace
	expect_eq 402 "$(calls_of work)" "calls of work"
	expect_eq 5 "$(grep -E ' call .* work$' branches.txt | awk '{ print $2 }' | sort -u |
		wc -l)" "threads that called work"
	expect_match 'tr strt .* work$' branches.txt
}

generated_code_decodes_through_jitdump()
{
	export HOME=$PWD
	pt_record '' -- "$PROGS/jitdump"
	mv perf.data recorded.data
	perf inject --jit -i recorded.data -o perf.data
	expect_clean_trace
	expect_eq '10 10' "$(calls_of generated_one) $(calls_of generated_two)" "calls of each"
}

# counts_fib_calls PROGRAM TERMS [OPTION...]
counts_fib_calls()
{
	# 32-bit code is always stepped.
	[[ $1 != *32 ]] || may_step compat 200000
	pt_record "$2" "${@:3}" -- "$PROGS/$1" 15
	expect_clean_trace
	expect_eq 1973 "$(calls_of fib)" "calls of fib"
}

hide_kernel_symbols
check_engines_if_long lists_a_directory
check_engines_if_long compresses_a_file
check_engines_if_long runs_a_pipeline
check_engines follows_threads_forks_and_signals
check_engines_if_long generated_code_decodes_through_jitdump
check_engines counts_fib_calls fib noretcomp=0
check_engines_if_long counts_fib_calls fib_static noretcomp
check_engines_if_long counts_fib_calls fib_static noretcomp=0 --per-thread
check_engines_if_long counts_fib_calls fib_32 noretcomp --per-thread
finish
