#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: slow quick(perf_stat_counts_exactly)
# Stock perf lists, counts and samples the counting PMU. The expected numbers
# follow from the source of progs/counted.S.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"

declare -A COUNTS=(
	[instructions]=10005 [branches]=5000 [branches-taken]=4999 [conditional-branches]=1000
	[calls]=2000 [returns]=2000 [indirect-branches]=1000 [loads]=3000 [stores]=3000
)

perf_list_shows_the_events()
{
	local event

	perf list pmu > list.txt
	for event in "${!COUNTS[@]}"; do
		expect_match "softcount/$event/" list.txt
	done
}

perf_stat_counts_exactly()
{
	local event events=()

	set_param engine "$ENGINE"
	for event in "${!COUNTS[@]}"; do
		events+=(-e "softcount/$event/u")
	done
	perf stat -x , -o stat.csv "${events[@]}" -- "$PROGS/counted"
	for event in "${!COUNTS[@]}"; do
		expect_match "^${COUNTS[$event]},,softcount/$event/u,[0-9]+,100.00" stat.csv
	done
}

both_engines_count_a_real_program_alike()
{
	local engine events

	events=$(printf 'softcount/%s/u,' "${!COUNTS[@]}")
	for engine in step translate; do
		set_param engine "$engine"
		env -i PATH="$PATH" setarch -R perf stat -x , -o stat.csv -e "${events%,}" -- seq 100
		grep -Eo '^[1-9][0-9]*,,[^,]+' stat.csv > "$engine.txt"
	done
	expect_eq "${#COUNTS[@]}" "$(wc -l < step.txt)" "events counted"
	diff step.txt translate.txt
}

perf_stat_takes_generic_names()
{
	! compgen -G '/sys/bus/event_source/devices/cpu*/events/instructions' ||
		skip "the CPU's own PMU serves the generic events"
	set_param generic 1
	set_param engine "$ENGINE"
	perf stat -x , -o stat.csv -e instructions:u,branches,rc0:u,cycles:u,branch-misses:u \
		-- "$PROGS/counted"
	expect_match "^${COUNTS[instructions]},,instructions:u," stat.csv
	expect_match "^${COUNTS[branches]},,branches," stat.csv
	expect_match "^${COUNTS[instructions]},,rc0:u," stat.csv
	expect_match '^<not supported>,,cycles:u,' stat.csv
	expect_match '^<not supported>,,branch-misses:u,' stat.csv
}

# record EVENT [OPTION...]: on one CPU, because perf keeps a period for each.
record()
{
	# A step for each sample, at a period of 3 or more.
	may_step sample $((COUNTS[instructions] / 3))
	taskset -c 0 "${PERF_RECORD[@]}" -e "softcount/$1,$ENGINE/u" "${@:2}" -- "$PROGS/counted"
}

# Every tenth instruction is the return from writer, so any skid would blame _start.
perf_report_shows_samples_without_skid()
{
	record instructions -c 10
	perf report --stdio -n --sort symbol > report.txt
	expect_match '100.00% +1000 +\[\.\] writer' report.txt
}

# Every third store is the one to sink; the others are calls.
perf_report_shows_data_addresses()
{
	record stores -c 3 -d
	perf report --stdio -n --mem-mode --sort symbol,symbol_daddr > report.txt
	expect_match '100.00% +1000 +\[\.\] writer +\[\.\] sink' report.txt
}

check perf_list_shows_the_events
check_engines perf_stat_counts_exactly
check both_engines_count_a_real_program_alike
check_engines_if_long perf_stat_takes_generic_names
check_engines_if_long perf_report_shows_samples_without_skid
check_engines_if_long perf_report_shows_data_addresses
finish
