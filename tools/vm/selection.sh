# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Sourced to find a choice of cases that chose none. The kselftest harness lets that pass.

# unmatched_selectors LOG ONLY [ARGUMENT]...: print a failure for each such choice. LOG has
# what run-tests.sh printed; ONLY and the arguments are what it gave the tests.
unmatched_selectors()
{
	local log=$1 only=$2 option OPTARG OPTIND=1

	if [ -n "$only" ] && ! grep -qE '^(not )?ok [0-9]+ [^ ]*_test\.sh # [^E]' "$log"; then
		echo "not ok - ONLY=$only matches no case of a script"
	fi
	shift 2
	while getopts :t:f:v:r:T:F:V: option; do
		[[ $option != [tfvr] ]] ||
			grep -qE "^# (not )?ok [0-9]+ ([^ ]*\.)?$OPTARG([. ]|$)" "$log" ||
			echo "not ok - -$option $OPTARG matches no case"
	done
}
