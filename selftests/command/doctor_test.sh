#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# softpt doctor's self-test passes where all is right and fails where not, and it tries to trace.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"
. "$(dirname "$0")/lib/command.sh"

passes_for_an_unprivileged_user()
{
	local engine factor='[0-9][0-9,.]*x'

	invite_nobody
	set_sysctl perf_event_paranoid 2
	may_step_for_doctor
	exits 0 "${NOBODY[@]}" prlimit --memlock=0 ./softpt doctor
	cat out
	for engine in translate step; do
		expect_match "^ok +$engine +exact; .* $factor traced, $factor counted" out
	done
	expect_match '^ok +step .* [0-9,]{2,}x traced' out
	expect_no_match 'single-step|bug report' out
}

# altered BYTES: the doctor, with those in place of its program's "mov %r12, %rcx".
altered()
{
	local at

	cp "$(command -v softpt)" softpt
	at=$(LC_ALL=C grep -obUaP '\x41\x89\x45\x00\K\x4c\x89\xe1(?=\x41\xff\xd5)' softpt |
		cut -d: -f1)
	[[ $at =~ ^[0-9]+$ ]] || fail "the instruction is not there once: '$at'"
	printf %b "$1" | dd of=softpt bs=1 seek="$at" conv=notrunc status=none
	may_step_for_doctor
	exits 1 ./softpt doctor
	expect_match '^FAIL +self-test' out
	expect_match 'into a bug report' out
	expect_match "^kernel.*: $(uname -r | sed 's/+/./g') " out
	expect_match '^module.* engine=translate' out
	expect_match '^model name' out
	expect_no_match '^ok +(translate|step)' out
}

# "push %r12; pop %rcx" computes the same.
fails_if_one_more_instruction_runs()
{
	local engine

	altered '\x41\x54\x59'
	for engine in translate step; do
		expect_match "^FAIL +$engine +trace: instruction 5 is at program.*, not program" out
		expect_match "^FAIL +$engine +counts: [0-9]+ stores, not [0-9]+" out
		expect_match "^FAIL +$engine +samples: instruction 97 is at " out
	done
}

# "push $1; pop %rcx" has it take one turn.
fails_if_the_result_is_wrong()
{
	altered '\x6a\x01\x59'
	expect_match '^FAIL +translate +trace: the program has computed a wrong result' out
}

fails_if_the_program_dies()
{
	altered '\x0f\x0b'
	expect_match '^FAIL +step +trace: the program died: Illegal instruction' out
}

names_the_capability_beside_hardware_tracing()
{
	local module=${SOFTPT_KO%/*}/test-modules/softpt_test_aux.ko

	[[ -e $module ]] || skip "no test-modules/ beside SOFTPT_KO"
	invite_nobody
	set_sysctl perf_event_paranoid 2
	insmod "$module"
	at_exit 'rmmod softpt_test_aux'
	exits 1 "${NOBODY[@]}" ./softpt doctor
	expect_match '^FAIL +permission' out
	expect_match '-> .*CAP_PERFMON' out
	exits 0 "${NOBODY[@]}" --inh-caps=+perfmon --ambient-caps=+perfmon ./softpt doctor --quick
}

# The recorder has buffers for CPUs that are offline too. Here half of them seem to be.
shares_locked_memory_among_all_present_cpus()
{
	local cpus=/sys/devices/system/cpu online

	online=$(getconf _NPROCESSORS_ONLN)
	set_sysctl perf_event_paranoid 2
	set_sysctl perf_event_mlock_kb 100
	exits 1 unshare --mount bash -ec "mount -t tmpfs none $cpus
		echo 0-$((online - 1)) > $cpus/online
		mkdir $cpus/cpu{1..$((2 * online))}
		setpriv --bounding-set=-ipc_lock prlimit --memlock=0 softpt doctor"
	expect_match '^FAIL +locked memory +50' out
}

check passes_for_an_unprivileged_user
check fails_if_one_more_instruction_runs
check fails_if_the_result_is_wrong
check fails_if_the_program_dies
check names_the_capability_beside_hardware_tracing
check shares_locked_memory_among_all_present_cpus
finish
