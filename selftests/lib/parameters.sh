# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# For test scripts and for tools/vm/run-tests.sh, which has no tap.sh.

# Prints the module's parameters as insmod takes them, or nothing if it is not loaded.
current_parameters()
{
	local file

	for file in /sys/module/softpt/parameters/*; do
		[[ ! -e $file ]] || echo -n "${file##*/}=$(< "$file") "
	done
}
