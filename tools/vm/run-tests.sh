#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# run-tests.sh TEST... [-- ARGUMENT...]: run built selftests from the current directory.
# Prints TAP, with each test's own output as comments; tap-summary.sh judges it.

tests=()
while [ $# -gt 0 ] && [ "$1" != -- ]; do
	tests+=("$1")
	shift
done
shift

echo "TAP version 13"
echo "1..${#tests[@]}"
n=0
for test in "${tests[@]}"; do
	n=$((n + 1))
	SECONDS=0
	echo "selftests: $test" >/dev/kmsg
	echo "# selftests: $test"
	"./$test" "$@" 2>&1 | while IFS= read -r line || [ -n "$line" ]; do
		echo "# $line"
	done
	status=${PIPESTATUS[0]}
	case $status in
	0) echo "ok $n $test # $SECONDS s" ;;
	4) echo "ok $n $test # SKIP" ;;
	*) echo "not ok $n $test # exit=$status, $SECONDS s" ;;
	esac
done
