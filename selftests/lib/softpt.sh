# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# The module and stock perf, for test scripts. Source tap.sh first.

. "$SELFTESTS/lib/fallbacks.sh"
. "$SELFTESTS/lib/parameters.sh"

# Prints the name of the module's PT PMU.
trace_pmu()
{
	local dir

	for dir in /sys/bus/event_source/devices/*; do
		if [[ -e $dir/caps/user_only && -e $dir/caps/psb_cyc ]]; then
			echo "${dir##*/}"
			return
		fi
	done
	fail "no PMU has caps/user_only; load softpt.ko first"
}

# statistic NAME
statistic()
{
	cat "/sys/kernel/debug/softpt/$1"
}

# set_param NAME VALUE: until the case ends.
set_param()
{
	local file=/sys/module/softpt/parameters/$1

	at_exit "echo $(< "$file") > $file"
	echo "$2" > "$file"
}

can_reload()
{
	[[ -f ${SOFTPT_KO:-} ]]
}

# without_module COMMAND...: runs it with the module unloaded, as a baseline.
without_module()
{
	local load

	load="insmod ${SOFTPT_KO@Q} $(current_parameters)"
	expect_translated
	at_exit "[[ -e /sys/module/softpt ]] || $load"
	wait_until rmmod softpt
	"$@"
	eval "$load"
}

is_emulated()
{
	"$PROGS/cpu" is_emulated
}

# SOFTPT_PERF_ANY_VENDOR says that "perf" preloads perf-vendor.so.
perf_accepts_the_cpu()
{
	[[ -n ${SOFTPT_PERF_ANY_VENDOR-} ]] || grep -q GenuineIntel /proc/cpuinfo
}

# Stock perf and gdb know the PMU only by its hardware name, and only on Intel CPUs.
need_intel_pt()
{
	local pmu

	pmu=$(trace_pmu)
	[[ $pmu == intel_pt ]] || skip "the PMU is called $pmu, not intel_pt"
	perf_accepts_the_cpu || skip "[amd] stock tools record PT only on Intel CPUs"
}

# Without times, perf cannot tell apart the threads in a CPU's buffer. In KVM, boot no-kvmclock.
need_tsc_conversion()
{
	"$PROGS/cpu" has_tsc_conversion || (($? != 1)) ||
		skip "this machine's clock gives perf no TSC conversion"
}

# pt_event [TERMS]: prints perf's name for a user-mode PT event under $ENGINE.
pt_event()
{
	echo "intel_pt/${ENGINE:-}${ENGINE:+${1:+,}}${1:-}/u"
}

# Without these options perf spends most of a test on build IDs and BPF programs.
PERF_RECORD=(perf record -o perf.data --no-buildid --no-buildid-cache --no-bpf-event)

# perf record reads all of /proc/kallsyms if it may, which takes seconds in an emulated guest.
hide_kernel_symbols()
{
	local file=/proc/sys/kernel/kptr_restrict

	at_exit "echo $(< "$file") > $file"
	echo 2 > "$file"
}

# pt_record TERMS [OPTION...] -- COMMAND...: writes perf.data.
pt_record()
{
	need_intel_pt
	[[ $* == *--per-thread* ]] || need_tsc_conversion
	"${PERF_RECORD[@]}" -e "$(pt_event "$1")" "${@:2}"
}

# Fails if perf.data has a trace error or no branch. Leaves the branches in branches.txt.
expect_clean_trace()
{
	perf script --itrace=be -F comm,tid,flags,ip,sym,addr > branches.txt
	expect_no_match 'instruction trace error' branches.txt
	expect_match '=>' branches.txt
}

# calls_of FUNCTION: prints how many calls of it branches.txt has.
calls_of()
{
	grep -Ec " call .*=> +[0-9a-f]+ $1\$" branches.txt || true
}
