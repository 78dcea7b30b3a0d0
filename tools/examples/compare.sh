#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# compare.sh BASE NEW [ARGUMENT]...
set -eu

instructions()
{
	env -i PATH="$PATH" setarch -R \
		perf stat -x , -o "$report" -e softcount/instructions/u -- "$@" >/dev/null
	grep -Eo '^[0-9]+' "$report"
}

base=${1:?usage: compare.sh BASE NEW [ARGUMENT]...}
new=${2:?usage: compare.sh BASE NEW [ARGUMENT]...}
shift 2
report=$(mktemp)
trap 'rm -f "$report"' EXIT

before=$(instructions "$base" "$@")
after=$(instructions "$new" "$@")
echo "instructions: $before -> $after"
[ $((after * 100)) -le $((before * 101)) ]
