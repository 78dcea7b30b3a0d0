#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: quick long debug debug-kernel
# The stress run; see stress/main.c. MINUTES= sets its length and SEED= its choices.
# The module is reloaded if SOFTPT_KO names its file. With kernel=1, system calls are traced too.
. "$(dirname "$0")/lib/tap.sh"
. "$SELFTESTS/lib/softpt.sh"
. "$SELFTESTS/lib/fallbacks.sh"

# A long run reports as it goes.
exec {progress}>&1

cache_is_empty()
{
	(($(statistic cache_bytes) == 0))
}

# From Linux 6.18 the stress fosters no AUX area; see lib/foster_ring.h.
FOSTERED=(FOSTERED_AREAS)
printf '%s\n' "$(uname -r)" 6.18 | sort -VC || FOSTERED=()

survives_races()
{
	local paranoid=/proc/sys/kernel/perf_event_paranoid name
	# A run in which nothing got traced would prove nothing.
	local wanted=(OPENS MAPS IOCTLS TRACE_BYTES CHORES RECLAIMS)

	((!${MINUTES:-0})) || wanted+=(HOTPLUGS MEMBERS GROUP_EXECS REDIRECTS COUNTED SNAPSHOTS)
	((!${MINUTES:-0})) || wanted+=(SPLICES SPINNERS "${FOSTERED[@]}")
	[[ $(< /sys/module/softpt/parameters/kernel) == N ]] || wanted+=(KERNEL_STEPS)
	at_exit "echo $(< "$paranoid") > $paranoid"
	echo -1 > "$paranoid"
	set_param engine translate
	set_param cache_mb 1
	# Its tracees run 32-bit code and are sampled, and their caches are taken away.
	may_step any unbounded
	set -o pipefail
	"$SELFTESTS/stresser" $((${MINUTES:-0} ? MINUTES * 60 : 15)) "${wanted[@]}" 2>&1 |
		tee log | sed -u 's/^/# /' >&"$progress"

	tail -n 1 log > tallies
	for name in "${wanted[@]}"; do
		expect_match "\<$name=[1-9]" tallies
	done
	wait_until cache_is_empty
}

check survives_races
finish
