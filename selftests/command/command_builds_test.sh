#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: slow quick(a_filter_has_clones_parts_and_aliases)
# One program, progs/builds/, as compilers, linkers and packagers change its symbols and DWARF.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"
. "$(dirname "$0")/lib/command.sh"

BUILDS=$PROGS/builds

# recorded BUILD: several cases read the same recording.
recorded()
{
	[[ -e ../$1.data ]] || record -o "../$1.data" "$BUILDS/$1"
	cp "../$1.data" perf.data
}

# line_with FILE TEXT
line_with()
{
	grep -nF -m 1 "$2" "$BUILDS/sources/$1" | cut -d : -f 1
}

# cover [ARGUMENT...]: leaves lines such as "main.c DA:7,50" in facts.
cover()
{
	exits 0 softpt report --format=lcov "$@"
	awk -F / '/^SF:/ { file = $NF; next } { print file, $0 }' out > facts
}

# has_calls NAME COUNT REGEX: --function=NAME has that many calls of REGEX.
has_calls()
{
	exits 0 softpt report --format=flat --min-percent=0 --function="$1"
	expect_eq "$2" "$(pattern="^($3)\$" awk '
		$NF ~ ENVIRON["pattern"] { gsub(",", ""); sum += $(NF - 1) }
		END { print sum }' out)" "the calls of $1"
}

a_filter_has_clones_parts_and_aliases()
{
	local whole

	recorded plain
	report 0
	whole=$(sum 3 'guarded.*|mostly')
	record --filter=pick,guarded,second_name,labelled,other.c:step,indirect "$BUILDS/plain"
	report 0
	expect_calls 50 'pick\..*'
	expect_calls 5 'guarded\.part\.0'
	expect_eq "$whole" "$(sum 3 'guarded.*|mostly')" "instructions, with those of the parts"
	expect_calls 50 by_another_name
	expect_calls 10 step
	expect_calls 50 chosen
}

a_report_finds_them_too()
{
	recorded plain
	has_calls second_name 50 mostly
	expect_match "'second_name' goes by the name 'mostly' too" err
	has_calls labelled 50 by_another_name
	has_calls other.c:step 10 '.*step'
	has_calls indirect 50 chosen
	exits 0 softpt report --slowest=pick
	expect_match '\b50 calls' out
	recorded lto
	has_calls step 60 'step\.lto_priv\.[01]'
}

a_trigger_finds_a_clone()
{
	record --trigger=pick "$BUILDS/plain"
	exits 0 softpt report --last=1
	expect_match 'pick\.constprop' out
}

a_miss_gets_advice()
{
	recorded plain
	refuses 1 "did you mean 'guarded'" softpt report --function=gaurded
	refuses 1 "is inlined into '(main|other)'" softpt report --slowest=clip
	refuses 125 "did you mean 'mostly'" record --filter=Mostly "$BUILDS/plain"
}

# Each is what gcov has at -O0.
expect_all_calls()
{
	expect_match '^other.c FNDA:50,guarded$' facts
	expect_match "^other.c DA:$(line_with other.c 'int guarded'),50$" facts
	expect_match '^other.c FNDA:10,step$' facts
	expect_match '^main.c FNDA:50,pick$' facts
	expect_match '^clip.h FNDA:60,clip$' facts
	expect_match "^other.c DA:$(line_with other.c 'once more'),0$" facts
}

# coverage_counts_calls BUILD
coverage_counts_calls()
{
	recorded "$1"
	cover --source=/
	expect_all_calls
}

folded_functions_have_both_names_and_no_coverage()
{
	local name

	recorded folded
	has_calls price 50 'area|price'
	cover --source=/
	expect_all_calls
	expect_no_match 'FNDA:.*,(area|price)$' facts
	for name in area price; do
		expect_no_match "^main.c DA:$(($(line_with main.c "int $name") + 2))," facts
	done
}

dropped_code_has_no_lines()
{
	recorded dropped
	cover --source=/
	expect_match '^dropped.c BRDA:[0-9]+,0,1,7$' facts
	expect_eq "" "$(awk -F '[:,]' -v first="$(line_with dropped.c 'void dropped')" \
		'$1 ~ /^(BR)?DA$/ && $2 >= first' out)" "lines of dropped()"
	exits 0 softpt report --last=5
	expect_match "_start at dropped.c:$(line_with dropped.c 'sink += used')\b" out
}

sources_are_found_after_a_prefix_map()
{
	recorded remapped
	mkdir -p tree/src decoy
	cp "$BUILDS"/sources/* tree/src
	cover --source=tree
	expect_match "^SF:$PWD/tree/src/main.c$" out
	expect_all_calls
	cd tree
	cover ../perf.data --source=.
	expect_all_calls
	exits 0 softpt report --format=callgrind ../perf.data
	expect_match '^c?f[il]=\([0-9]+\) src/other.c$' out

	# One file in three has a namesake here, which is not it.
	cd ../decoy
	cp ../tree/src/main.c .
	refuses 1 'are not here' softpt report --format=lcov ../perf.data
}

# a_bundle_has_the_other_files BUILD
a_bundle_has_the_other_files()
{
	cp -r "$BUILDS/$1" build
	record --bundle build/prog
	rm -r build
	cover --source=/
	expect_all_calls
	expect_no_match 'DWARF' err
}

missing_dwarf_is_named()
{
	cp "$BUILDS/split5/prog" split
	cp "$BUILDS/dwz/prog" shrunk
	record busybox sh -c './split; ./shrunk'
	cover --source=/
	expect_match 'DWARF of split is in .*\.dwo, which is missing' err
	expect_match 'DWARF of shrunk is in shared, which is missing' err
	expect_match '^other.c FNDA:100,guarded$' facts
	expect_no_match 'unknown' facts
}

damaged_dwarf_is_named()
{
	local offset

	cp "$BUILDS/zstd" .
	offset=$(objdump -h zstd | awk '$2 == ".debug_info" { print $6 }')
	printf rubbish | dd of=zstd bs=1 seek=$((0x$offset + 24)) conv=notrunc status=none
	record ./zstd
	refuses 1 'DWARF in .*zstd: .*zstd is damaged' softpt report --format=lcov --source=/
	expect_no_match 'build with -g' err
}

coverage_has_more_binaries_than_descriptors()
{
	local i

	for ((i = 0; i < 20; i++)); do
		cp "$BUILDS/dropped" "copy$i"
	done
	# shellcheck disable=SC2016
	record busybox sh -c 'for copy in ./copy*; do $copy; done'
	ulimit -n 16
	cover --source=/
	expect_match '^dropped.c FNDA:140,used$' facts
}

check a_filter_has_clones_parts_and_aliases
check a_report_finds_them_too
check a_trigger_finds_a_clone
check a_miss_gets_advice
check coverage_counts_calls plain
check coverage_counts_calls lto
check coverage_counts_calls zstd
check folded_functions_have_both_names_and_no_coverage
check dropped_code_has_no_lines
check sources_are_found_after_a_prefix_map
check a_bundle_has_the_other_files split4
check a_bundle_has_the_other_files split5
check a_bundle_has_the_other_files dwz
check missing_dwarf_is_named
check damaged_dwarf_is_named
check coverage_has_more_binaries_than_descriptors
finish
