#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# test-guest.sh WORK GUEST COPY: for test.sh, run the tests in WORK/GUEST that no other copy
# takes first. The output goes to WORK/GUEST/log.COPY, and is shown.
# The guest's console log goes beside $TEST_LOG.
set -euo pipefail
. "$(dirname "$0")/../common.sh"

work=$1 guest=$2 copy=$3
queue=$work/$guest
runner="${TOP@Q}/tools/vm/run-tests.sh --queue ${queue@Q} -- ${ARGS-}"

apply_settings()
{
	local words word

	eval "words=($(<"$queue/settings"))"
	for word in "${words[@]}"; do
		[[ $word != APPEND=* ]] || word+=" ${APPEND-}"
		export "${word?}"
	done
}

# The Makefile has built the modules only for the user's kernel.
build_modules()
{
	[ -e "$work/built-$KERNEL" ] || nice make -s -C "$TOP" guest-module test-modules || return
	touch "$work/built-$KERNEL"
}

taken()
{
	find "$queue/taken" -mindepth 1 | wc -l
}

# A guest that dies takes only its current test with it.
run_in_guests()
{
	local before=-1 limit=3600 name=console

	[[ $KERNEL != debug && -z ${LONG-} ]] || limit=21600
	[ "$guest$copy" = main1 ] || name+=-$guest-$copy
	while (($(taken) > before && $(taken) < $(wc -l <"$queue/tests"))); do
		before=$(taken)
		TIMEOUT=${TIMEOUT:-$limit} LOG=${TEST_LOG%/*}/$name.log "$TOP/tools/vm/run.sh" \
			"cd ${TOP@Q}/build/selftests && $runner" ||
			echo "not ok - the guest $guest ended with status $?"
	done
}

run()
{
	if grep -q '^[^ ]*/' "$queue/tests"; then
		(cd "$TOP" && eval "$runner")
		return
	fi
	echo "# guest: $guest KERNEL=$KERNEL $(<"$queue/settings")"
	if grep -qw KERNEL "$queue/settings"; then
		(flock 9 && build_modules 9>&-) 9>"$work/lock-$KERNEL" || return
	fi
	run_in_guests
}

# Each test's result, and before a failure, what it printed.
brief()
{
	local line held=''

	while IFS= read -r line; do
		case $line in
		'not ok'*) printf '%s%-10s %s\n' "$held" "$guest:" "$line" ;&
		'# selftests: '*) held='' ;;
		ok*) printf '%-10s %s\n' "$guest:" "$line" && held='' ;;
		'# ok '* | '# #  RUN '* | '# #            OK '*) ;;
		*) held+=$line$'\n' ;;
		esac
	done
}

apply_settings
{ run 2>&1 || echo "not ok - $guest ended with status $?"; } | tee "$queue/log.$copy" |
	if [ -n "${BRIEF-}" ]; then brief; else cat; fi
echo "# $guest: done in $SECONDS s" | tee -a "$queue/log.$copy"
