#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: lockdown
# Lockdown refuses kernel mode. It lasts until the next boot, so it needs LOCKDOWN=1.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"

opens()
{
	perf stat -vv -e "$(trace_pmu)//$1" true > log 2>&1 || true
	! grep -m 1 'sys_perf_event_open failed' log
}

lockdown_refuses_kernel_mode()
{
	[[ -n ${LOCKDOWN-} ]] || skip "lockdown cannot be undone; set LOCKDOWN=1"
	opens k
	mountpoint -q /sys/kernel/security || mount -t securityfs none /sys/kernel/security
	echo confidentiality > /sys/kernel/security/lockdown
	expect_eq 'sys_perf_event_open failed, error -1' "$(opens k)" "the refusal"
	opens u
}

# Lockdown also closes debugfs, where the fallbacks would be read.
AROUND_CASE='' check lockdown_refuses_kernel_mode
finish
