#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# What cold code costs the translator on a program with one thread, in instructions and in bytes.
# Usage: cost.sh trace|compact|count|... COMMAND...
set -e -o pipefail

bench=$(realpath "$(dirname "$0")/..")
out=$(realpath -m "$bench/../../build/tools/bench")
mode=${1:?usage: cost.sh MODE COMMAND...}
shift

make -s -C "$bench" O="$out" "$out/testbench.so" "$out/replay"
env LD_PRELOAD="$out/testbench.so" SOFTPT_BENCH="$mode" SOFTPT_BENCH_CALLS="$out/cost.calls" "$@" \
	200>&1 >/dev/null
valgrind -q --tool=callgrind --toggle-collect=spt_cache_translate \
	--callgrind-out-file="$out/cost.callgrind" "$out/replay" \
	<"$out/cost.calls" >"$out/cost.sizes"
read -r blocks copied bytes mapped <"$out/cost.sizes"
total=$(sed -n 's/^totals: //p' "$out/cost.callgrind")

callgrind_annotate --auto=no --threshold=90 "$out/cost.callgrind" |
	sed -n 's/ \[.*//; s|  [^ ]*/|  |; /%)  .*:/p'
echo "$blocks blocks of $copied instructions took $total instructions:" \
	"$((total / blocks)) for a block, $((total / copied)) for an instruction"
echo "$((bytes / copied)) bytes for an instruction, of which $((mapped / copied)) are in the area"
