# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# The softpt command, for test scripts. Source tap.sh first.

if ! command -v softpt > /dev/null; then
	echo "1..0 # SKIP the softpt command is not installed"
	exit "$KSFT_SKIP"
fi

# The static build starts several times sooner.
export CALLGRAPH=$PROGS/callgraph DYNAMIC=$PROGS/callgraph_dynamic
# shellcheck disable=SC2034
NOBODY=(setpriv --reuid=65534 --regid=65534 --clear-groups)

# The self-test of softpt doctor steps each of its samples, and rewrites its code in every run.
may_step_for_doctor()
{
	may_step sample 62
	may_step cold 150
}

# record ARGUMENT...: under $ENGINE, if that is set.
record()
{
	softpt record --quiet ${ENGINE:+--engine="$ENGINE"} "$@"
}

# exits STATUS COMMAND...: leaves the command's output in out and err.
exits()
{
	local status=0

	"${@:2}" > out 2> err || status=$?
	[[ $status == "$1" ]] || fail "$(tail -n 20 err)"$'\n'"${*:2}: status $status, not $1"
}

# refuses STATUS REGEX COMMAND...
refuses()
{
	exits "$1" "${@:3}"
	expect_match "$2" err
}

# report STATUS [ARGUMENT...]: leaves the whole call tree in paths, a line for each node:
# calls, instructions, own instructions and the call path, joined by semicolons.
report()
{
	# In a long run, libipt judges each whole recording that any test reports on.
	if [[ -n ${LONG-} && $1 == 0 ]]; then
		"$PROGS/softpt-judged" report "${@:2}" > out 2> err || (($? != 9)) || fail "$(< err)"
	fi
	exits "$1" softpt report --min-percent=0 "${@:2}"
	awk '!tree { tree = /^ Share/; next } !/^\(/ {
		name = substr($0, 61)
		depth = (match(name, /[^ ]/) - 1) / 2
		path[depth] = (depth ? path[depth - 1] ";" : "") substr(name, RSTART)
		$0 = substr($0, 1, 60)
		gsub(",", "")
		print $NF + 0, $2, $3, path[depth]
	}' out > paths
}

# Whether perf.data has something to show, although its recorder may still be running.
has_report()
{
	softpt report -o out 2> /dev/null || (($? == 3))
}

# sum COLUMN REGEX: over the nodes whose path ends in a match.
sum()
{
	pattern="[ ;]($2)\$" awk -v column="$1" '
		$0 ~ ENVIRON["pattern"] { sum += $column }
		END { printf "%.0f\n", sum }' paths
}

# expect_calls COUNT REGEX
expect_calls()
{
	expect_eq "$1" "$(sum 1 "$2")" "calls of $2"
}

# expect_only_path COUNT PATH: the last function has that many calls, and all along PATH.
expect_only_path()
{
	expect_calls "$1" "$2"
	expect_calls "$1" "${2##*;}"
}

# Stock perf must decode perf.data without an error, to as many instructions as the report has.
expect_perf_agrees()
{
	perf script --itrace=i1ie -F tid > instructions.txt
	expect_no_match 'trace error' instructions.txt
	expect_eq "$(wc -l < instructions.txt)" "$(sum 3 '.*')" "instructions that perf decodes"
}

# Starts "callgraph server NUMBER" and sets $server.
start_server()
{
	"$CALLGRAPH" server "$1" &
	server=$!
	at_exit "kill $server 2> /dev/null"
	wait_until test -e ready
}

# has_bytes FILE COUNT
has_bytes()
{
	[[ -e $1 ]] && (($(stat -c %s "$1") >= $2))
}

# small_disk SIZE: mounts one on ./disk until the case ends.
small_disk()
{
	mkdir disk
	mount -t tmpfs -o size="$1" none disk
	at_exit "umount $PWD/disk"
}

# set_sysctl NAME VALUE: of those under kernel, until the case ends.
set_sysctl()
{
	at_exit "echo $(< "/proc/sys/kernel/$1") > /proc/sys/kernel/$1"
	echo "$2" > "/proc/sys/kernel/$1"
}

# Lets the user nobody work in this directory, with ./softpt and ./callgraph.
invite_nobody()
{
	cp "$(command -v softpt)" "$CALLGRAPH" .
	chmod a+x ..
	chmod a+rwx .
}
