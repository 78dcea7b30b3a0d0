#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The script of the GitHub action passes an unchanged program, and fails one that does more.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"
. "$(dirname "$0")/lib/command.sh"

export GITHUB_STEP_SUMMARY=summary.md

# gate COMMAND [BASELINE]
gate()
{
	SOFTPT_COMMAND=$1 SOFTPT_BASELINE=${2-} "$PROGS/gate.sh"
}

gates_on_a_stored_baseline()
{
	cp "$CALLGRAPH" "my bench"
	refuses 1 "no baseline base.pprof; store this run's softpt.pprof" \
		gate "'./my bench' fib 10" base.pprof
	mv softpt.pprof base.pprof

	SOFTPT_FAIL_OVER=0% RUN_ID=$(seq 100) exits 0 gate "'./my bench' fib 10" base.pprof
	rm summary.md
	refuses 4 'the gate fails' gate "'./my bench' fib 15" base.pprof
	expect_match '^\|.*fib' summary.md
	SOFTPT_FAIL_OVER=10000% SOFTPT_DIFF_OPTIONS=--function=fib \
		exits 0 gate "'./my bench' fib 15" base.pprof
}

only_profiles_without_a_baseline()
{
	exits 0 gate "$CALLGRAPH fib 1"
	test -s softpt.pprof
	exits 2 gate "$PROGS/job no-such-scenario"
}

refuses_bad_input()
{
	refuses 2 'give a command' gate ''
	refuses 2 'put a pipe or a list in a script' gate 'true && true'
	echo kept > softpt.pprof
	refuses 2 'would replace the baseline' gate true softpt.pprof
	expect_eq kept "$(< softpt.pprof)" baseline
}

check gates_on_a_stored_baseline
check only_profiles_without_a_baseline
check refuses_bad_input
finish
