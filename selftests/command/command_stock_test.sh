#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: slow cloud quick-cloud(perf_records_threads perf_records_one_thread:tsc=0)
# Stock perf and gdb on a CPU of any vendor, and softpt report on what perf records.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"
. "$(dirname "$0")/lib/command.sh"

# perf_record TERMS ARGUMENT...
perf_record()
{
	[[ $(trace_pmu) == intel_pt ]] || skip "the PMU is not called intel_pt"
	softpt "${PERF_RECORD[@]}" -e "$(pt_event "$1")" "${@:2}" 2> warnings
}

# Where perf has no TSC conversion, doctor must say so, and the report must not guess.
perf_records_threads()
{
	perf_record '' -- "$CALLGRAPH" threads 10
	exits 0 softpt doctor --quick
	if grep -q 'TSC not available' warnings; then
		expect_match '^note +clock' out
		refuses 1 'no times that tell its threads apart' softpt report
		return
	fi
	expect_match '^ok +clock' out
	report 0
	expect_calls $((4 * 177)) 'worker(;fib)+'
}

perf_records_one_thread()
{
	perf_record "$@" -- "$CALLGRAPH" fib 15
	report 0
	expect_calls 1973 'main;run_fib(;fib)+'
}

# Unlike softpt record, perf notes nothing of its contents.
a_binary_without_build_id_is_judged_by_its_time()
{
	objcopy --remove-section=.note.gnu.build-id "$DYNAMIC" program
	hide_kernel_symbols
	perf_record '' --per-thread -- ./program fib 10
	report 0
	touch -d tomorrow program
	report 3
	expect_match '/program has changed since the recording' err
}

the_workload_does_not_inherit_the_library()
{
	softpt perf stat -e task-clock env > out
	expect_match '^PATH=' out
	expect_no_match '^LD_PRELOAD=' out
}

gdb_records_without_errata()
{
	[[ $(trace_pmu) == intel_pt ]] || skip "the PMU is not called intel_pt"
	gdb -nx -batch -iex 'set auto-solib-add off' -ex 'break run_fib' -ex run \
		-ex 'set record btrace cpu none' -ex 'record btrace pt' -ex finish -ex 'info record' \
		-ex 'record function-call-history 1' --args "$CALLGRAPH" fib 5 > out
	expect_match 'Recorded [1-9][0-9]+ instructions .*\(0 gaps\)' out
	expect_match '^2\s+fib$' out
}

hide_kernel_symbols
check perf_records_threads
check perf_records_one_thread cyc
check perf_records_one_thread tsc=0 --per-thread
check a_binary_without_build_id_is_judged_by_its_time
check the_workload_does_not_inherit_the_library
check gdb_records_without_errata
finish
