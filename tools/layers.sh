#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# layers.sh OBJECT...: prove from the driver's object files, named from its top folder, that each
# layer uses only those before it, and that no files form a circle. Prints what breaks a rule.
set -euo pipefail

: "${1:?usage: layers.sh OBJECT...}"

# Print "USER DEFINER SYMBOL" for each symbol that one file takes from another. The core
# declares the spt_host_ functions for its host to define, so those go against the order.
uses()
{
	nm -A -P -g "$@" | awk '
		{ sub(/:$/, "", $1) }
		$3 ~ /^[Uwv]$/ { users[n] = $1; symbols[n++] = $2; next }
		{ definer[$2] = $1 }
		END {
			for (i = 0; i < n; i++) {
				to = definer[symbols[i]]
				hook = symbols[i] ~ /^spt_host_/ && users[i] ~ /^core\// && to ~ /^mm\//
				if (to && !hook)
					print users[i], to, symbols[i]
			}
		}' n=0
}

check_order()
{
	awk '
		function rank(file,    folder) {
			if (file !~ /\//)
				folder = file == "main.o" ? "main" : "compat"
			else
				folder = substr(file, 1, index(file, "/") - 1)
			if (!(folder in ranks) && !told[folder]++) {
				print folder "/ is none of the layers"
				status = 1
			}
			return folder in ranks ? ranks[folder] : -1
		}
		BEGIN {
			for (i = split("core compat feed mm engine pmu main", layers); i; i--)
				ranks[layers[i]] = i
		}
		NF && rank($1) < rank($2) {
			print $1 " uses " $3 " of " $2 ", a later layer"
			status = 1
		}
		END { exit status }'
}

check_circles()
{
	local circles

	circles=$(cut -d ' ' -f 1,2 | LC_ALL=C tsort 2>&1 >/dev/null) && return
	sed -E 's/^tsort: .*loop:/these files form a circle:/; s/^tsort: /\t/' <<<"$circles"
	return 1
}

all=$(uses "$@")
status=0
check_order <<<"$all" || status=1
check_circles <<<"$all" || status=1
exit $status
