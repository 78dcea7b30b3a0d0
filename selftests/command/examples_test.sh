#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: slow
# The programs in tools/examples do what they say.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"

# example NAME: leaves its output in out.txt.
example()
{
	set_param engine "$ENGINE"
	"$SELFTESTS/examples/$1" > out.txt
	cat out.txt
}

count_region_repeats_exactly_after_the_first_time()
{
	local event first minimum sum

	example count_region
	for event in instructions branches loads stores; do
		read -r _ first minimum sum < <(grep "^$event " out.txt)
		expect_ge "$minimum" 100 "the minimum of $event"
		expect_eq $((first + 4 * minimum)) "$sum" "the sum of $event"
	done
}

# Row n has 25 (n + 1) periods of stores. The signal handler's own stores shift the
# phase, so a row can be a sample or two off.
sample_addresses_finds_each_rows_share()
{
	local row samples

	# One instruction for each of some 250 samples.
	may_step sample 750
	example sample_addresses
	for row in 0 1 2 3; do
		read -r _ _ samples _ < <(grep "^row $row:" out.txt)
		expect_ge "$samples" $((25 * (row + 1) - 2)) "samples in row $row"
		expect_ge $((25 * (row + 1) + 2)) "$samples" "the limit for row $row"
	done
	expect_match '^full batches: [45]$' out.txt
}

aux_time_puts_the_sleep_between_the_clock_readings()
{
	local times

	example aux_time
	mapfile -t times < <(sed -E 's/^[a-z]+ +0?\.?0*//; s/\.//' out.txt)
	expect_ge "${#times[@]}" 4 "lines"
	printf '%s\n' "${times[@]}" | sort --check --numeric-sort
	expect_ge $((times[-2] - times[1])) 50000000 "nanoseconds from first to last packet"
}

compare_passes_an_exact_repeat_and_fails_a_regression()
{
	local compare=$SELFTESTS/examples/compare.sh status=0

	"$compare" /bin/echo /bin/echo hello > same.txt
	expect_match '^instructions: ([0-9]{5,}) -> \1$' same.txt
	"$compare" "$PROGS/counted" /bin/true > slower.txt || status=$?
	expect_match '^instructions: 10005 -> [0-9]+$' slower.txt
	expect_eq 1 "$status" "the status after a regression"
}

# compare_refuses REGEX ARGUMENT...
compare_refuses()
{
	local status=0

	"$SELFTESTS/examples/compare.sh" "${@:2}" > out 2> err || status=$?
	expect_eq 2 "$status" "the status for ${*:2}"
	expect_match "$1" err
	expect_no_match instructions: out
}

# Each of these ends early, and so would pass for an improvement.
compare_names_a_program_that_fails()
{
	compare_refuses '/bin/false failed.*status 1$' /bin/false "$PROGS/counted"
	compare_refuses 'sh was killed: Segmentation fault$' \
		"$PROGS/counted" sh -c 'printf "no newline" >&2; kill -SEGV $$'
	compare_refuses 'sh was killed: Killed$' sh "$PROGS/counted" -c 'kill -KILL $$'
}

compare_refuses_a_count_that_perf_has_scaled()
{
	cat > perf <<-'EOF'
		#!/bin/sh
		echo 1000,,softcount/instructions/u,5000,50.00,, > "$5"
	EOF
	chmod +x perf
	PATH=$PWD:$PATH compare_refuses 'true was counted for only a part' /bin/true /bin/true
}

check compare_refuses_a_count_that_perf_has_scaled
check compare_passes_an_exact_repeat_and_fails_a_regression
check compare_names_a_program_that_fails
check_engines count_region_repeats_exactly_after_the_first_time
check_engines sample_addresses_finds_each_rows_share
check_engines aux_time_puts_the_sleep_between_the_clock_readings
finish
