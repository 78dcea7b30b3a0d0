#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Profiles a command and compares it with a baseline. action.yml describes the variables.
# The status is the command's if that fails, and otherwise that of softpt diff.
set -euo pipefail

die()
{
	echo "softpt gate: $2" >&2
	exit "$1"
}

# split TEXT: sets the array "words" as the shell would, with quotes and variables.
split()
{
	(eval "words=($1)") || die 2 "give plain words, not '$1'; put a pipe or a list in a script"
	eval "words=($1)"
}

declare -a words
baseline=${SOFTPT_BASELINE-}
output=${SOFTPT_OUTPUT:-softpt.pprof}

split "${SOFTPT_COMMAND-}"
((${#words[@]})) || die 2 "give a command"
command=("${words[@]}")
split "${SOFTPT_PROFILE_OPTIONS---repeatable}"
profile_options=("${words[@]}")
split "${SOFTPT_DIFF_OPTIONS-}"
diff_options=("${words[@]}")
[[ ! $baseline -ef $output ]] || die 2 "the output would replace the baseline, $baseline"

softpt profile "${profile_options[@]}" --output="$output" -- "${command[@]}"
[[ $baseline ]] || exit 0
[[ -e $baseline ]] || die 1 "there is no baseline $baseline; store this run's $output as that"

softpt diff "${diff_options[@]}" --format=markdown --fail-over="${SOFTPT_FAIL_OVER:-1%}" \
	-- "$baseline" "$output" | tee -a "${GITHUB_STEP_SUMMARY:-/dev/null}"
