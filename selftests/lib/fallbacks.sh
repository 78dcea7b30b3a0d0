# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# The translate engine steps what it cannot translate, with the same results, so a test of it
# proves nothing unless it also bounds these fallbacks. Sourcing this after tap.sh does so for
# each case.

# For any reason. A process is stepped for an instruction or so until it has a cache.
DEFAULT_FALLBACKS=50
STATISTICS=/sys/kernel/debug/softpt
# shellcheck disable=SC2034
AROUND_CASE=within_fallback_bound

# may_step REASON COUNT: lets the running case have up to COUNT more fallbacks for REASON, which
# is a file of debugfs softpt/fallback_reasons, or "any". COUNT may be "unbounded", only for a
# case whose code is not known, or which races on purpose. The runner fails a call that allows
# over ten times what any of its cases took (judge_bounds() in tools/vm/verdict.py).
may_step()
{
	may_step_racy "$@"
	[[ $2 == unbounded ]] || fallbacks_callers[$1]=${BASH_SOURCE[1]##*/}:${BASH_LINENO[0]}
}

# The same where timing decides the count, so that a run may stay far below the bound.
may_step_racy()
{
	[[ $1 == any || -e $STATISTICS/fallback_reasons/$1 || ! -d $STATISTICS/fallback_reasons ]] ||
		fail "may_step: no reason is called $1; see $STATISTICS/fallback_reasons"
	[[ $2 =~ ^([0-9]+|unbounded)$ ]] || fail "may_step: $2 is neither a number nor 'unbounded'"
	fallbacks_allowed[$1]=${2/unbounded/$((1 << 48))}
	fallbacks_callers[$1]=''
}

# read_fallbacks ARRAY: by reason. "load" differs for each load of the module.
# shellcheck disable=SC2034
read_fallbacks()
{
	local -n reading=$1
	local file

	if [[ ! -e $STATISTICS/fallbacks ]]; then
		[[ ! -e /sys/module/softpt ]] ||
			fail "cannot see $STATISTICS/fallbacks; mount debugfs and run as root"
		return 0
	fi
	reading["load"]=$(stat -c %i "$STATISTICS/fallbacks")
	read -r 'reading[any]' < "$STATISTICS/fallbacks"
	for file in "$STATISTICS"/fallback_reasons/*; do
		[[ ! -e $file ]] || read -r "reading[${file##*/}]" < "$file"
	done
}

# Checks the fallbacks since the case began or last called this, and starts afresh. A case that
# unloads the module, and so loses its statistics, calls this first.
expect_translated()
{
	local bound=$((DEFAULT_FALLBACKS + ${fallbacks_allowed[any]:-0})) reason count most total
	local reasons='' place
	local -A end=()

	read_fallbacks end
	[[ ${end[load]-} == "${fallbacks_before[load]-}" ]] || fallbacks_before=()
	total=$((${end[any]:-0} - ${fallbacks_before[any]:-0}))
	for reason in "${!end[@]}"; do
		count=$((${end[$reason]} - ${fallbacks_before[$reason]:-0}))
		most=${fallbacks_allowed[$reason]:-0}
		fallbacks_before[$reason]=${end[$reason]}
		place=${fallbacks_callers[$reason]-}
		[[ -z $place ]] ||
			echo "# may_step $place $reason bound=$most count=$count" >&"$fallbacks_log"
		[[ $reason != any && $reason != load && $count != 0 ]] || continue
		reasons+=", $reason $count"
		bound=$((bound + (count < most ? count : most)))
	done
	((total <= bound)) || fail "$total fallbacks$reasons"$'\n'"not translated:" \
		"$((total - bound)) fallbacks more than may_step allows"
	((!total)) || echo "# $total fallbacks$reasons" >&"$fallbacks_log"
}

within_fallback_bound()
{
	local -A fallbacks_allowed=() fallbacks_callers=() fallbacks_before=()

	read_fallbacks fallbacks_before
	"$@"
	expect_translated
}

# The output of a case that passes is not shown.
exec {fallbacks_log}>&1
