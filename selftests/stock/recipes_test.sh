#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Each section of Documentation/recipes.rst works as it is printed, and prints what it shows.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"

readonly PAGE=$SELFTESTS/recipes.rst

titles()
{
	awk '/^=+$/ && NR > 5 { print previous } { previous = $0 }' "$PAGE"
}

# extract TITLE: writes the section's captioned files, its commands and the output that it shows.
extract()
{
	awk -v title="$1" '
		/^=+$/ { inside = previous == title }
		{ previous = $0 }
		!inside { next }
		/^[^ ]/ { file = "" }
		/^   :caption: / { file = $2; next }
		file { print substr($0, 4) > file; next }
		/^  \$ / { print substr($0, 5) > "commands.sh"; next }
		/^  / && $1 != "..." { print > "shown.txt" }' "$PAGE"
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

hide_kernel_symbols
while read -r title; do
	check recipe "$title"
done < <(titles)
finish
