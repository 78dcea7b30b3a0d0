# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# TAP for test scripts. A script sources this file, defines a function for each
# behaviour, passes each to "check" or "check_engines", and ends with "finish".
# A case runs in a subshell under "set -e", in an empty directory. Its output is
# shown only if it fails. ONLY=regex selects cases by name, and EXCEPT=regex leaves some out.
# AROUND_CASE may name a function that is given each case to run.

SELFTESTS=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export PROGS=$SELFTESTS/progs

readonly KSFT_SKIP=4
tap_cases=0
tap_failures=0
tap_dir=$(mktemp -d)
tap_cleanup="rm -rf ${tap_dir@Q}"
trap 'eval "$tap_cleanup"' EXIT
echo "TAP version 13"

# check FUNCTION [ARG...]
check()
{
	local name="$*${ENGINE:+ ($ENGINE)}" log=$tap_dir/log start=$SECONDS status

	[[ $name =~ ${ONLY:-} ]] || return 0
	[[ -z ${EXCEPT:-} || ! $name =~ $EXCEPT ]] || return 0
	tap_cases=$((tap_cases + 1))
	mkdir "$tap_dir/case"
	(
		set -eE
		unset tap_cleanup
		trap 'echo "line $LINENO: status $? from: $BASH_COMMAND" >&2' ERR
		cd "$tap_dir/case"
		${AROUND_CASE:-} "$@"
	) > "$log" 2>&1 < /dev/null
	status=$?
	rm -rf "$tap_dir/case"
	((SECONDS - start < 5)) || echo "# the next result took $((SECONDS - start)) s"

	case $status in
	0)
		echo "ok $tap_cases $name" ;;
	"$KSFT_SKIP")
		if [[ $(tail -n 1 "$log") == "SKIP "* ]]; then
			echo "ok $tap_cases $name # $(tail -n 1 "$log")"
			return
		fi ;&
	*)
		tail -n 40 "$log" | sed 's/^/# /'
		echo "not ok $tap_cases $name"
		tap_failures=$((tap_failures + 1)) ;;
	esac
}

# check_engines FUNCTION [ARG...]: once for each value of $ENGINE.
check_engines()
{
	local ENGINE

	for ENGINE in step translate; do
		check "$@"
	done
}

# For a case whose step engine run other tests cover: only LONG=1 runs it under both engines.
check_engines_if_long()
{
	if [[ -n ${LONG-} ]]; then
		check_engines "$@"
	else
		ENGINE=translate check "$@"
	fi
}

finish()
{
	if ((tap_cases == 0)); then
		echo "1..0 # no case matches ONLY=${ONLY:-}"
		exit 1
	fi
	echo "1..$tap_cases"
	exit $((tap_failures > 0))
}

# The rest is for use inside a case.

fail()
{
	echo "$*" >&2
	exit 1
}

# skip REASON: the run fails unless REASON starts with a condition that the guest meets, such as
# [tcg], [!long] or [linux<6.2]. run-tests.sh has the traits that it can name.
skip()
{
	echo "SKIP $*"
	exit "$KSFT_SKIP"
}

# For a slow repeat of what other cases cover.
need_long()
{
	[[ -n ${LONG-} ]] || skip "[!long] it is slow; set LONG=1"
}

# expect_eq EXPECTED SEEN WHAT
expect_eq()
{
	[[ $1 == "$2" ]] || fail "$3: expected '$1', saw '$2'"
}

# expect_ge SEEN MINIMUM WHAT
expect_ge()
{
	(($1 >= $2)) || fail "$3: expected at least $2, saw $1"
}

# expect_match REGEX FILE
expect_match()
{
	grep -Eq -- "$1" "$2" || fail "$(tail -n 20 "$2")"$'\n'"no line of $2 matches '$1'"
}

# expect_no_match REGEX FILE
expect_no_match()
{
	[[ -f $2 ]] || fail "$2 is missing"
	if grep -E -m 5 -- "$1" "$2"; then
		fail "$2 has lines that match '$1'"
	fi
}

# wait_until COMMAND...: retries for up to a minute.
wait_until()
{
	local deadline=$((SECONDS + 60))

	until "$@"; do
		((SECONDS < deadline)) || fail "timed out waiting for: $*"
		sleep 0.05
	done
}

# at_exit COMMAND: runs when the case (outside one, the script) ends, the last one registered first.
at_exit()
{
	tap_cleanup="{ $1; } || true; ${tap_cleanup:-}"
	trap 'eval "$tap_cleanup"' EXIT
}
