# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Sourced by test.sh, to read the file "plan", which describes its own format.

guests=()
# By guest: its settings as shell words, and its tests as lines of "PROGRAM [WORD]...".
declare -A settings entries

guest_tests()
{
	find "$TOP/selftests" -mindepth 2 -maxdepth 2 \( -name '*_test.c' -o -name '*_test.sh' \) \
		! -path '*/selftests/unit/*' ! -path '*/selftests/packaging/*' -printf '%f\n' |
		sed 's/\.c$//' | sort
}

# The host's tests are named by their paths.
host_tests()
{
	(cd "$TOP" && ls selftests/packaging/*_test.sh tools/{unit,check}.sh)
}

# programs_named PATTERN: those of the programs on standard input.
programs_named()
{
	local program

	while read -r program; do
		# shellcheck disable=SC2254
		case ${program##*/} in
		$1 | $1.sh | $1_test | $1_test.sh) echo "$program" ;;
		esac
	done
}

# add_rest GUEST LEFT-OUT...: give it the tests that it does not name and nobody runs whole.
add_rest()
{
	local program

	for program in $(guest_tests); do
		[[ " ${*:2} " == *" $program "* ]] ||
			grep -qE "^$program( |$)" <<<"${entries[$1]}" ||
			grep -qx "$program" <<<"$(printf %s "${entries[@]}")" ||
			entries[$1]+=$program$'\n'
	done
}

# read_plan RUN: set guests, settings and entries.
read_plan()
{
	local line name runs words guest='' program all left_out=()

	all=$(guest_tests && host_tests)
	while IFS= read -r line; do
		if [[ $line == [a-z0-9]* ]]; then
			read -r guest runs words <<<"$line"
			[[ ,$runs, == *,$1,* ]] || guest=''
			[ -z "$guest" ] || guests+=("$guest") settings[$guest]=$words entries[$guest]=''
		elif [[ -n $guest && $line == $'\t'[!#]* ]]; then
			read -r name words <<<"$line"
			program=$(programs_named "${name#-}" <<<"$all")
			[[ -n $program && $program != *$'\n'* ]] ||
				die "tools/vm/plan: ${name#-} is not the name of one test"
			if [[ $name == -* ]]; then
				left_out+=("$program")
			else
				entries[$guest]+=$program${words:+ $words}$'\n'
			fi
		fi
	done <"$TOP/tools/vm/plan"
	[ -n "${entries[main]+set}" ] || die "PLAN=$1: expected quick, long or ci"
	add_rest main "${left_out[@]}"
}

# narrow_plan NAME...: main runs these tests whole, and other guests keep their part in them.
narrow_plan()
{
	local name found programs=() on_host='' guest line kept

	for name; do
		case $name in
		guest) found=$(guest_tests) ;;
		packaging) found=$(host_tests | grep packaging/) ;;
		*) found=$(guest_tests | programs_named "$name") ;;
		esac
		[ -n "$found" ] || found=$(host_tests | programs_named "$name")
		[ -n "$found" ] || die "TESTS=$name: no such test in selftests/"
		mapfile -t -O ${#programs[@]} programs <<<"$found"
	done

	for guest in "${guests[@]}"; do
		kept=''
		while read -r line; do
			# The plan's choice of cases would be added to the user's.
			[[ $line != *' '* || -z ${ARGS-}${ONLY-} ]] || continue
			[[ $line != */* && " ${programs[*]} " == *" ${line%% *} "* ]] || continue
			kept+=$line$'\n'
		done <<<"${entries[$guest]}"
		entries[$guest]=$kept
	done
	entries[main]=''
	for name in "${programs[@]}"; do
		[[ $name == */* ]] && on_host+=$name$'\n' || entries[main]+=$name$'\n'
	done
	[ -n "${entries[host]+set}" ] || guests=(host "${guests[@]}")
	settings[host]='' entries[host]=$on_host
}

# is_wanted GUEST: it has tests, and its settings do not contradict the user's.
is_wanted()
{
	[[ -n ${entries[$1]} ]] &&
		[[ -z ${GUESTS-} || " $GUESTS " == *" $1 "* ]] &&
		[[ -z ${CPU-} || ! " ${settings[$1]}" =~ \ (CPU=|ACCEL=nested) ]] &&
		[[ $KERNEL != debug || ${settings[$1]} != *ACCEL=nested* ]]
}
