#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: host
# run.sh reports a failed guest as failed, and boots it as the manual says.
. "$(dirname "$0")/common.sh"

# expect_guest STATUS COMMAND: leaves its output in out and err.
expect_guest()
{
	local status=0

	LOAD=0 LOG=$PWD/console "$TOP/tools/vm/run.sh" "$2" >out 2>err || status=$?
	cat out err
	expect_eq "$1" "$status" "exit status"
}

status_output_and_files_come_back()
{
	at_exit "rm -f ${TOP@Q}/build/from-guest"
	# shellcheck disable=SC2016
	expect_guest 7 'echo "a $HOSTNAME"; echo b >&2; echo c >build/from-guest; sleep 999 & exit 7'
	expect_eq 'a softpt-guest' "$(<out)" "standard output"
	expect_eq b "$(<err)" "standard error"
	expect_eq c "$(<"$TOP/build/from-guest")" "the file"
}

kernel_warning_fails_the_run()
{
	expect_guest 125 'echo "<4>WARNING: made by the test" >/dev/kmsg'
	expect_match 'WARNING: made by the test' err
}

time_out_shows_what_was_running()
{
	TIMEOUT=3 expect_guest 125 'sleep 999'
	expect_match 'timed out after 3 seconds' err
	expect_match 'sleep 999' err
}

# SMAP needs a QEMU that a host may not have.
guest_boots_as_real_machines_do()
{
	local flag flags=(pti la57)

	! qemu_at_least 10 "$("$TOP/tools/vm/qemu-path.sh")" || flags+=(smap)
	ACCEL=tcg CPU=intel expect_guest 0 '
		echo "<4>RETBleed: WARNING: this is no trouble" >/dev/kmsg
		grep -m 1 ^flags /proc/cpuinfo; cat /proc/cmdline
		od -An -tu1 -j 529 -N 1 /sys/kernel/boot_params/data | sed "s/^/loadflags/"'
	for flag in "${flags[@]}"; do
		expect_match "^flags.*\\<$flag\\>" out
	done
	expect_no_match mitigations= out
	expect_match 'RETBleed: WARNING: this' console
	expect_eq 2 $(($(sed -n 's/^loadflags//p' out) & 2)) "KASLR_FLAG in the boot parameters"
}

choice_that_matches_no_case_fails()
{
	local status=0

	TEST_LOG=$PWD/log ARGS='-t typo' ONLY=typo APPEND=pti=off JOBS=1 \
		"$TOP/tools/vm/test.py" count_open module >out || status=$?
	expect_eq 1 "$status" "exit status"
	expect_match 'ONLY=typo matches no case' out
	expect_match '-t typo matches no case' out
	expect_eq '0 passed, 2 failed' "$(tail -n 1 out)" "summary"
}

# A nested guest is what "make demo" starts on an AMD host that has KVM.
demo_works_under_kvm_on_amd()
{
	# perf would read all of the kernel's symbols, which is very slow there.
	ACCEL=nested CLOCK=tsc LOG=$PWD/console.log TIMEOUT=900 "$TOP/tools/vm/run.sh" \
		'echo 2 >/proc/sys/kernel/kptr_restrict && tools/vm/demo.sh' >out
	expect_match '^\$ softpt perf record' out
	expect_match '^ *[0-9.]+:.*opendir' out
}

check status_output_and_files_come_back
check kernel_warning_fails_the_run
check time_out_shows_what_was_running
check choice_that_matches_no_case_fails
# The debug kernel has neither mitigations nor KVM.
if [ "$KERNEL" != debug ]; then
	check guest_boots_as_real_machines_do
	check demo_works_under_kvm_on_amd
fi
finish
