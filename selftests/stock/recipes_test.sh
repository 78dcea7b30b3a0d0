#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: slow
# The README's program, and each example of one chapter of Documentation/tools.rst, work as they
# are printed, and print what they show.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"

readonly CHAPTER='Examples with perf, gdb and libipt'

chapter()
{
	awk -v title="$CHAPTER" '
		/^=+$/ { inside = previous == title }
		{ previous = $0 }
		inside' "$SELFTESTS/tools.rst"
}

titles()
{
	chapter | awk '/^-+$/ { print previous } { previous = $0 }'
}

# extract TITLE: writes the section's captioned files, its commands and the output that it shows.
extract()
{
	chapter | awk -v title="$1" '
		/^-+$/ { inside = previous == title }
		{ previous = $0 }
		!inside { next }
		/^[^ ]/ { file = "" }
		/^   :caption: / { file = $2; next }
		file { print substr($0, 4) > file; next }
		/^  \$ / { print substr($0, 5) > "commands.sh"; next }
		/^  / && $1 != "..." { print > "shown.txt" }'
}

# Masks spacing, and what varies from run to run: times and addresses.
steady()
{
	sed -E 's/[0-9]+\.[0-9]+/T/g; s/\b(0x)?[0-9a-f]{12,16}\b/A/g; s/\s+/ /g; s/^ //; s/ $//' \
		"$1"
}

recipe()
{
	need_intel_pt
	need_tsc_conversion
	cp "$PROGS"/{fib,puppet,machine} .
	may_step sample 1000
	extract "$1"
	HOME=$PWD bash -e -o pipefail commands.sh > seen.txt 2>&1 || fail "$(< seen.txt)"
	cat seen.txt
	expect_match . shown.txt
	diff <(steady shown.txt) <(steady seen.txt) > difference.txt || true
	expect_no_match '^<' difference.txt
}

readme_program_maps_the_aux_buffer()
{
	[[ $(trace_pmu) == intel_pt ]] || need_intel_pt
	awk '/^```/ { inside = /c$/; next } inside' "$SELFTESTS/README.md" > readme.c
	cc -Wall -Werror readme.c -o readme
	./readme > seen.txt
	expect_match '^[1-9][0-9]+ bytes, starting with 02 82$' seen.txt
}

hide_kernel_symbols
check readme_program_maps_the_aux_buffer
while read -r title; do
	check recipe "$title"
done < <(titles)
finish
