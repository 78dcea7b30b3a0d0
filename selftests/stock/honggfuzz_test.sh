#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Unmodified honggfuzz, guided by the trace alone, finds each path of a target that has no
# instrumentation. rewind_test guards its speed.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"

# Where its "make install" puts it.
PATH+=:/usr/local/bin

readonly PARANOID=/proc/sys/kernel/perf_event_paranoid

# honggfuzz stops unless libipt knows the CPU in /proc/cpuinfo. This is the manual's cure.
on_a_known_cpu()
{
	if grep -Pq '^model\t+: 85$' /proc/cpuinfo; then
		"$@"
		return
	fi
	at_exit "echo $(< "$PARANOID") > $PARANOID"
	echo 2 > "$PARANOID"
	printf 'vendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t: 85\n' > cpuinfo
	unshare -rm sh -c 'mount --bind cpuinfo /proc/cpuinfo && exec "$@"' - "$@"
}

finds_every_path_in_persistent_mode()
{
	local input

	command -v honggfuzz || skip "honggfuzz is not installed, and Debian has no package of it"
	[[ $(trace_pmu) == intel_pt ]] || skip "the PMU is called $(trace_pmu), not intel_pt"
	set_param engine translate
	# Only the link goes through honggfuzz's wrapper, which adds the loop over inputs.
	gcc -O1 -c "$PROGS/fuzzed.c"
	hfuzz-gcc fuzzed.o -o fuzzed
	mkdir corpus
	printf abc > corpus/seed

	on_a_known_cpu honggfuzz --noinst --linux_perf_ipt_block --verbose --threads 1 \
		--timeout 60 --max_file_size 3 --iterations 3000 --input corpus \
		-- ./fuzzed > log.txt 2>&1 || fail "$(< log.txt)"
	expect_match 'Enabling persistent fuzzing mode' log.txt
	expect_match 'crashes_count:0 timeout_count:0 ' log.txt
	expect_no_match 'pt_pkt_|PERF AUX' log.txt

	# It keeps an input only if the trace has a new address. Its own loop has a few.
	for input in corpus/*; do
		od -An -N1 -tx1 "$input"
	done > first_bytes.txt
	expect_eq 16 "$(cut -c 3 first_bytes.txt | sort -u | wc -l)" "paths in the corpus"
	expect_ge 64 "$(wc -l < first_bytes.txt)" "the bound on the corpus"
}

check finds_every_path_in_persistent_mode
finish
