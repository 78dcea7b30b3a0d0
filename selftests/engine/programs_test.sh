#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: slow
# Real programs give the same output and status traced and untraced, and perf decodes them.
. "$(dirname "$0")/lib/tap.sh"
. "$SELFTESTS/lib/softpt.sh"

# One recording takes them all, because perf is slow to start.
run_as_untraced()
{
	local name

	# 32-bit code is always stepped.
	[[ $* != *hello32* ]] || may_step compat 200000
	# Each process and thread starts cold, and so does a signal's handler.
	may_step cold $((20 * $#))
	sh "$PROGS/real_programs.sh" "$@" > untraced
	expect_no_match 'status 12[67]' untraced
	if ! perf_accepts_the_cpu || ! "$PROGS/cpu" has_tsc_conversion; then
		# perf cannot follow these processes here, which leaves only the decoding untested.
		"$PROGS/traced" "$ENGINE" sh "$PROGS/real_programs.sh" "$@" > traced
		diff untraced traced
		expect_translated
	fi
	pt_record lossless -- sh "$PROGS/real_programs.sh" "$@" > traced
	diff untraced traced

	perf script --itrace=i5000ie -F comm | sort -u > decoded
	expect_no_match 'error' decoded
	for name; do
		expect_match "^ *$name *\$" decoded
	done
}

strace_sees_the_same_calls()
{
	local strace=(setarch -R strace --instruction-pointer -e 'trace=write,exit_group' -o)

	"${strace[@]}" untraced "$PROGS/hello_static" > /dev/null
	"$PROGS/traced" "$ENGINE" "${strace[@]}" traced "$PROGS/hello_static" > /dev/null
	expect_match 'write.*hello' untraced
	diff untraced traced
}

hide_kernel_symbols
check_engines_if_long run_as_untraced sort ls sqlite3 lua5.4 exceptions \
	hello hello_static hello32 goroutines
ENGINE=step check run_as_untraced hello hello_static
check_engines_if_long run_as_untraced python3
check_engines strace_sees_the_same_calls
finish
