#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# compare.sh BASE NEW [ARGUMENT]...
set -eu

fail()
{
	echo "compare.sh: $*" >&2
	exit 2
}

# If a signal kills the program, perf stat exits with 0, and says so only in these words.
signals='Segmentation fault|Aborted|Killed|Terminated|Illegal instruction|Bus error|Hangup|Quit'
signals="$signals|Floating point exception|Trace/breakpoint trap|Bad system call|Broken pipe"
signals="$signals|Interrupt|Alarm clock|Stack fault|Power failure|I/O possible"
signals="$signals|.* limit exceeded|.* timer expired|.* signal [0-9]+"

instructions()
{
	status=0
	env -i PATH="$PATH" setarch -R perf stat -x , -o "$tmp/report" \
		-e softcount/instructions/u -- "$@" >/dev/null 2>"$tmp/errors" || status=$?
	cat "$tmp/errors" >&2
	last=$(tail -n 1 "$tmp/errors")
	[ "$status" = 0 ] || fail "$1 failed, or could not be counted: status $status"
	if echo "$last" | grep -Fq -- "$1: " && echo "${last##*: }" | grep -Eqx "$signals"; then
		fail "$1 was killed: ${last##*: }"
	fi
	line=$(grep '^[0-9]' "$tmp/report") || fail "$1 was not counted; run 'softpt doctor'"
	# If the counter had to take turns with others, perf has guessed the rest.
	[ "$(echo "$line" | cut -d , -f 5)" = 100.00 ] ||
		fail "$1 was counted for only a part of its run; stop other counters"
	echo "${line%%,*}"
}

base=${1:?usage: compare.sh BASE NEW [ARGUMENT]...}
new=${2:?usage: compare.sh BASE NEW [ARGUMENT]...}
shift 2
tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT

before=$(instructions "$base" "$@")
after=$(instructions "$new" "$@")
echo "instructions: $before -> $after"
if [ $((after * 100)) -gt $((before * 101)) ]; then
	echo "compare.sh: $new ran over 1% more instructions; 'softpt diff' shows where" >&2
	exit 1
fi
