#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# run-tests.sh TEST... [-- ARGUMENT...]: run built selftests from the current directory.
# run-tests.sh --queue DIR [-- ARGUMENT...]: run those in DIR/tests that nobody else has taken.
# A TEST is a program, and perhaps its own arguments and NAME=VALUE settings, as one word.
# Prints TAP, with each test's own output as comments; tap-summary.sh judges it.
. "$(dirname "$0")/selection.sh"
. "$(dirname "$0")/../../selftests/lib/parameters.sh"

# What selftests/expected-skips can ask about.
traits()
{
	if [ -z "${SOFTPT_ACCEL-}" ]; then
		echo host
	else
		echo "$SOFTPT_ACCEL" "linux-$(uname -r | grep -Eo '^[0-9]+\.[0-9]+')"
		grep -q GenuineIntel /proc/cpuinfo && echo intel || echo amd
		[[ $SOFTPT_KERNEL != */kernel-debug ]] || echo debug
		[ "$(nproc --all)" != 1 ] || echo one-cpu
		grep -ow kvm-clock /sys/devices/system/clocksource/*/available_clocksource
	fi
	echo ${LONG:+long} ${ICOUNT:+icount}
}

# result NUMBER NAME STATUS PARAMETERS_BEFORE
result()
{
	local after

	# Tests share a guest in no fixed order, so each must leave the module as it found it.
	after=$(current_parameters)
	if [ "$after" != "$4" ]; then
		echo "not ok $1 $2 # exit=$3, and it left '$after' in place of '$4'"
	elif grep -qE '^# 1\.\.0($| # no case)' "$output"; then
		# The user's choice of cases may be meant for another test; test.sh looks at that.
		[ -n "${ONLY-}${arguments[*]}" ] && echo "ok $1 $2 # EMPTY" ||
			echo "not ok $1 $2 # it ran no case"
	elif [ "$3" = 0 ]; then
		echo "ok $1 $2 # $SECONDS s"
	elif [ "$3" = 4 ]; then
		echo "ok $1 $2 # SKIP $(sed -n 's/^# 1\.\.0 # SKIP //p' "$output")"
	else
		echo "not ok $1 $2 # exit=$3, $SECONDS s"
	fi
}

# run_test NUMBER PROGRAM [WORD]...
run_test()
{
	local name=${2##*/} settings=() own=() only='' word line status before

	for word in "${@:3}"; do
		[[ $word == [A-Z]*=* ]] && settings+=("$word") || own+=("$word")
		[[ $word != ONLY=* ]] || only=${word#*=}
	done
	before=$(current_parameters)
	SECONDS=0
	[ -z "${SOFTPT_ACCEL-}" ] || echo "selftests: $name" >/dev/kmsg
	echo "# selftests: $name"
	env "${settings[@]}" "./$2" "${own[@]}" "${arguments[@]}" 2>&1 </dev/null |
		while IFS= read -r line || [ -n "$line" ]; do
			echo "# $line"
			echo "# $line" >&3
		done 3>"$output"
	status=${PIPESTATUS[0]}
	line=$(result "$1" "$name" "$status" "$before")
	echo "$line" | tee -a "$output"
	[ $# = 2 ] || unmatched_selectors "$output" "$only" "${own[@]}"
}

tests=() queue=''
if [ "${1-}" = --queue ]; then
	queue=$2
	mapfile -t tests <"$queue/tests"
	shift 2
fi
while [ $# -gt 0 ] && [ "$1" != -- ]; do
	tests+=("$1")
	shift
done
arguments=("${@:2}")
output=$(mktemp) || exit
trap 'rm "$output"' EXIT

echo "TAP version 13"
echo "# traits: $(traits | xargs)"
n=0
for i in "${!tests[@]}"; do
	[ -z "$queue" ] || mkdir "$queue/taken/$i" 2>/dev/null || continue
	read -ra words <<<"${tests[i]}"
	run_test $((++n)) "${words[@]}"
done
echo "1..$n"
