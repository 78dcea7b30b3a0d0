#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Whatever worked in release 1.0 still works: its interfaces, and a recording that it made.

shopt -s extglob
. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"
. "$(dirname "$0")/lib/command.sh"
# shellcheck source=release/survey.sh
. "$(dirname "$0")/release/survey.sh"

RELEASE=$SELFTESTS/release

# Leaves the recording in old.data, and the program where that expects it.
unpack()
{
	mkdir "${PROGRAM%/*}"
	at_exit "rm -r ${PROGRAM%/*}"
	zcat "$RELEASE/program.gz" > "$PROGRAM"
	chmod +x "$PROGRAM"
	zcat "$RELEASE/recording.gz" > old.data
}

# expect_kept TOPIC FILE: today has each fact of the release, and may have more.
expect_kept()
{
	local broken

	[[ -s $RELEASE/$1.txt ]] || fail "$RELEASE/$1.txt is missing"
	# Two defaults have changed: softpt record sets "lossless", which is bit 62, and cache_mb
	# follows the memory, which cache_test checks.
	broken=$(diff <(sed 's/with config 0/with config 4/; /^cache_mb is /d' "$RELEASE/$1.txt" | sort) \
		<(sort "$2")) || true
	[[ $'\n'$broken != *$'\n< '* ]] || fail "$broken"$'\n'"lines with < were true of the release"
}

keeps_its()
{
	unpack
	[[ $1 != command ]] || may_step_for_doctor
	"survey_$1" > today
	expect_kept "$1" today
}

# The installed tests have no checkout, so their build has taken the survey.
keeps_its_make_targets_and_settings()
{
	expect_kept make "$SELFTESTS/make-today.txt"
}

its_recording_opens_whole()
{
	unpack
	mv old.data perf.data
	report 0
	diff "$RELEASE/report.txt" out
	expect_eq "" "$(< err)" "warnings"
	expect_calls 67 fib
	expect_calls 20 'child;leaf'
	expect_perf_agrees
	expect_clean_trace
	expect_eq "67 20" "$(calls_of fib) $(calls_of leaf)" "calls that perf sees"
}

its_recording_needs_no_file_but_the_program()
{
	zcat "$RELEASE"/{recording,program}.gz | grep -aoE '(/[[:alnum:]_.+-]{3,}){2,}' | sort -u > named
	expect_eq "$PROGRAM" "$(< named)" "paths"
}

for topic in sysfs parameters debugfs events errors command; do
	check keeps_its "$topic"
done
check keeps_its_make_targets_and_settings
check its_recording_opens_whole
check its_recording_needs_no_file_but_the_program
finish
