# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# For scripts that trace system calls. Source tap.sh, softpt.sh and command.sh first.

export CALLS=$PROGS/kernel_calls
TRACEFS=/sys/kernel/tracing

traces_the_kernel()
{
	[[ $(< "/sys/bus/event_source/devices/$(trace_pmu)/caps/user_only") == 0 ]]
}

# Outside a case. If the module lacks kernel=1, it is reloaded with it until the script ends.
need_kernel_trace()
{
	local load

	traces_the_kernel && return
	if ! can_reload; then
		echo "1..0 # SKIP the module lacks kernel=1, and SOFTPT_KO does not name it"
		exit "$KSFT_SKIP"
	fi
	load="insmod ${SOFTPT_KO@Q} $(current_parameters)"
	at_exit "wait_until rmmod softpt; $load"
	wait_until rmmod softpt
	eval "$load kernel=1"
}

need_tracefs()
{
	[[ -e $TRACEFS/trace ]] || mount -t tracefs none "$TRACEFS" || skip "there is no tracefs"
}

# As report, with the kernel's functions as k:NAME and without the compiler's suffixes.
kernel_report()
{
	report "$@"
	sed -i -E 's/([^ ;.]+)[^ ;]* \[k\]/k:\1/g' paths
}

# Frames of user mode and of the kernel, in a pattern for expect_calls.
# shellcheck disable=SC2034
USER_FRAMES='(;[^;:]+)*' KERNEL_FRAMES='(;k:[^;]+)*'

# expect_under COUNT CALLER FUNCTION: the kernel's FUNCTION has that many calls from CALLER.
expect_under()
{
	expect_calls "$1" "$2$USER_FRAMES$KERNEL_FRAMES;k:$3"
}

# No user function is under the kernel's, no thunk is a caller, and no call's frames outlive it.
expect_sane_tree()
{
	expect_no_match 'k:[^;]+;[^;:]+(;|$)' paths
	expect_no_match 'k:(__x86_indirect|[^;]*return_thunk|__SCT__)[^;]*;' paths
	expect_no_match 'k:do_syscall_64;.*k:do_syscall_64' paths
	expect_no_match 'k:__x64_sys_.*k:__x64_sys_' paths
}
