#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The names of functions: where they are found, how they are shown, and that filters take them.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"
. "$(dirname "$0")/lib/command.sh"

# The short and the full name of each function that main() calls in progs/named.cc.
BOX='app::Box<int, app::Box<char, long> >'
LONG_NAMESPACE=app::with_a_name_that_is_far_too_long_for_any_box
NAMES="\
<alloc::vec::Vec as core::ops::drop::Drop>::drop|<alloc::vec::Vec<T,A> as core::ops::drop::Drop>::drop
crate::fill|crate::fill::<[u8; 4]>
crate::Stack::push|<crate::Stack>::push
main.coldStart|main.coldStart
app::copy.isra.0|app::copy(int) [clone .isra.0]
_ZN3app|_ZN3app
app::risky|app::risky(int)
app::risky|app::risky(int, char)
app::Box::get|long $BOX::get<long>(long) const
app::Box::operator<|bool $BOX::operator< <int>(int)
app::Box::operator()|$BOX::operator()(int, app::Box<char, long>)
app::(anonymous namespace)::hidden|app::(anonymous namespace)::hidden(long)
app::tagged|app::tagged[abi:v2]()
$LONG_NAMESPACE::spin|$LONG_NAMESPACE::spin(int)"

# shown DEPTH: the names at that depth of the last report, sorted.
shown()
{
	sed -nE "s/^.{60} {$((2 * $1))}([^ ])/\1/p" out | sort
}

# names COLUMN [LINES]
names()
{
	sed -n "${2:-1,\$}p" <<<"$NAMES" | cut -d '|' -f "$1"
}

names_are_short_or_full()
{
	record "$PROGS/named"
	report 0
	diff <(names 1 | sort) <(grep -Fxf <(names 1) <(shown 5))
	expect_calls 1 'main;app::tagged;app::tagged::\{lambda#1\}::operator\(\)(\..*)?'
	report 0 --full-names
	diff <(names 2 | sort) <(grep -Fxf <(names 2) <(shown 5))

	exits 0 softpt report --format=folded --full-names
	grep -qF ';main;crate::fill::<[u8\x3b 4]> ' out
}

# a_filter_takes NAMES ROWS MATCHED: there are only eight ranges.
a_filter_takes()
{
	local -A column=([short_names]=1 [full_names]=2)

	[[ "$1 $2" == @("short_names 1,7"|"full_names 8,14") ]] || need_long
	record --filter="$(names "${column[$1]}" "$2" | paste -sd ,)" "$PROGS/named"
	report 0 --full-names
	diff <(names 2 "$3" | sort) <(shown 1)
}

# Each line is a name that gdb takes, or the end of one, and the symbols that it means.
a_name_may_be_abbreviated()
{
	local name meant

	record "$PROGS/named"
	while IFS='|' read -r name meant; do
		exits 0 softpt report --format=folded --full-names --function="$name"
		sed 's/.*;main;//; s/ [0-9]*$//' out | LC_ALL=C sort > found
		expect_eq "$meant" "$(paste -sd + found)" "$name"
	done <<-EOF
		risky|app::risky(int)+app::risky(int, char)
		risky(int,char)|app::risky(int, char)
		Box::get<long>|long $BOX::get<long>(long) const
		app::hidden|app::(anonymous namespace)::hidden(long)
		'app::copy(int)'|app::copy(int) [clone .isra.0]
		Vec::drop|<alloc::vec::Vec<T,A> as core::ops::drop::Drop>::drop
		push|<crate::Stack>::push
		coldStart|main.coldStart
		shop.Cart.Add|example.org/shop.(*Cart).Add
	EOF
	refuses 1 "several names, such as 'example.org/shop.\(\*Cart\).Add' and '.*List" \
		softpt report --function=Add
	refuses 125 "'Add' is the end of several names" record --filter=Add "$PROGS/named"
}

a_narrow_box_has_the_functions_own_name()
{
	record --filter="main,$LONG_NAMESPACE::spin" "$PROGS/named"
	exits 0 softpt report --format=flame -o out.svg
	expect_match '>spin</text>' out.svg
	expect_match "^$LONG_NAMESPACE::spin\(int\)</title>" out.svg
}

expect_named()
{
	report 0
	expect_calls 1000 "$1"
}

symbols_are_found_outside_the_file()
{
	local id name

	cp "$PROGS/profiled_static" whole
	id=$(readelf -n whole | sed -n 's/.*Build ID: //p')
	name=$(printf 'bare+0x%x' $((0x$(nm whole | sed -n 's/ t grows$//p') - 0x400000)))
	objcopy --only-keep-debug whole symbols
	strip -o stripped whole
	cp stripped bare
	record --filter="$name" ./bare
	expect_named "${name/+/\\+}"

	mkdir -p "ids/.build-id/${id::2}" "server/buildid/$id" .debug
	cp symbols "ids/.build-id/${id::2}/${id:2}.debug"
	SOFTPT_DEBUG_DIRS=$PWD/ids expect_named grows
	cp symbols "server/buildid/$id/debuginfo"
	(
		export DEBUGINFOD_URLS=file://$PWD/server DEBUGINFOD_CACHE_PATH=$PWD/cache
		# Unasked, no command goes to the server, but a recorded one still knows of it.
		expect_named "${name/+/\\+}"
		exits 0 record --bundle -o other.data --filter="$name@bare" busybox env
		grep -qxF "DEBUGINFOD_URLS=$DEBUGINFOD_URLS" out
		[[ ! -e cache ]]
		SOFTPT_DEBUGINFOD=1 expect_named grows
	)

	objcopy --strip-all --keep-symbol=grows symbols mini
	xz -0 mini
	objcopy --add-section .gnu_debugdata=mini.xz stripped bare
	expect_named grows

	mv symbols .debug
	objcopy --add-gnu-debuglink=.debug/symbols stripped bare
	expect_named grows
	exits 0 softpt report --format=lcov --source=/
	expect_match '^FNDA:1000,grows$' out

	# Those of another build would be wrong.
	objcopy --only-keep-debug "$PROGS/profiled_grown" .debug/symbols
	expect_named "${name/+/\\+}"
}

# go_has_names_and_lines PROGRAM
go_has_names_and_lines()
{
	need_long
	may_step any 500
	record --filter=main.depth "$PROGS/$1"
	exits 0 softpt report --format=lcov --source=/
	sed -n '/^SF:.*goroutines.go$/,/^end/p' out > own
	# There are four recursions.  A call that starts again on a larger stack counts once.
	expect_match '^FNDA:1004,main.depth$' own
	expect_match '^DA:6,1004$' own
	expect_match '^DA:13,1000$' own
	expect_match '^FNDA:0,main.main$' own
}

check names_are_short_or_full
# A short name stands for each overload.
check a_filter_takes short_names 1,7 1,8
check a_filter_takes full_names 1,7 1,7
check a_filter_takes short_names 9,14 9,14
check a_filter_takes full_names 8,14 8,14
check a_name_may_be_abbreviated
check a_narrow_box_has_the_functions_own_name
check symbols_are_found_outside_the_file
check go_has_names_and_lines goroutines
check go_has_names_and_lines goroutines_stripped
finish
