#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: default cloud(doctor_finds_a_healthy_machine)
# The softpt command names the cause of each mistake, and softpt doctor the fix.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"
. "$(dirname "$0")/lib/command.sh"

# Each line of the input: status, the message's regex and softpt's arguments, between bars.
refuses_each()
{
	local status message arguments

	while IFS='|' read -r status message arguments; do
		read -ra arguments <<< "$arguments"
		refuses "$status" "$message" softpt "${arguments[@]}"
	done
}

wrong_flags_are_named()
{
	refuses_each <<-EOF
		2|name a command|
		2|unknown command 'recrod'|recrod
		2|unknown option '--frob'|record --frob true
		2|unknown option '-z'|report -z
		2|unexpected argument 'x'|doctor x
		2|'--output' needs a value|record --output
		2|either a command or -p PID|record
		2|either a command or -p PID|record -p 1 true
		2|--pid needs a number.*'1x'|record -p 1x
		2|--pid needs a number.*'4k'|record -p 4k
		2|either a command or -p PID|record --cgroup=x true
		2|--pid needs a number.*'2x'|record -p 1 2x
		2|--duration needs a time.*'10'|record --duration=10 true
		2|--max-size needs a size.*'1s'|record --max-size=1s true
		2|--max-wait needs a time from 1ms to 1h|record --max-wait=2h true
		2|--lossy never waits|record --lossy --lossless true
		125|there is no cgroup 'nowhere'|record --cgroup=nowhere
		2|--max-snapshots needs a number.*'1K'|record -n 1K true
		2|--buffer needs a size from 16.* to 1.*'8K'|record --buffer=8K true
		2|--buffer needs a size.*'1ms'|record --buffer=1ms true
		2|--slower-than needs a time.*'1M'|record --slower-than=1M true
		2|--buffer must be a power of two|record --buffer=24K true
		2|--engine is step or translate, not 'jit'|record --engine=jit true
		2|no system call is named 'rmdri'|record --kernel=rmdri true
		125|loaded with kernel=1: .*modprobe softpt kernel=1|record --kernel true
		2|cannot be --lossless|record --snapshot --lossless true
		2|a filter is FUNCTION, OFFSET/SIZE or \*, not '1/x'|record -f 1/x true
		2|--format is tree, flat, timeline, flame, .* or lcov, not 'png'|report --format=png
		2|--min-percent needs a number from 0 to 100|report -m 101
		2|give one recording|report a b
		2|give the arguments for perf|perf
	EOF
}

help_is_there()
{
	local command

	exits 0 softpt --version
	expect_match '^softpt [0-9]+[.][0-9]' out
	exits 0 softpt --help
	for command in doctor record profile report diff perf; do
		exits 0 softpt "$command" --help
		expect_match "^Usage: softpt $command" out
	done
}

a_false_start_leaves_nothing_behind()
{
	echo precious > perf.data
	refuses_each <<-EOF
		127|cannot run 'no-such-command': No such file|record no-such-command
		126|cannot run './perf.data': Permission denied|record ./perf.data
		125|there is no process 2147483647|record -p 2147483647
		125|has no function 'fob'|record -f fob $CALLGRAPH
		125|cannot filter by 'nowhere': No such file|record -f fib@nowhere $CALLGRAPH
		125|not an ELF file|record -f fib@perf.data $CALLGRAPH
		125|need 9 address ranges, and there are 8|record -f $(seq -s, -f %g/1 9) touch ran
		125|cannot create nowhere/x: No such file|record -o nowhere/x touch ran
		125|/dev/null: not a regular file|record -o /dev/null touch ran
	EOF
	expect_eq "err out perf.data precious" "$(echo *) $(< perf.data)" "what is left"
}

a_second_tracer_is_refused()
{
	start_server 1
	record -p "$server" &
	wait_until test -e perf.data
	refuses 125 "$server is being traced already" record -o second.data -p "$server"
	touch go
	wait $!
}

missing_permission_is_explained()
{
	invite_nobody
	set_sysctl perf_event_paranoid 2
	start_server 1
	refuses 125 "no permission to trace $server" "${NOBODY[@]}" ./softpt record -p "$server"

	echo 3 > /proc/sys/kernel/perf_event_paranoid
	"${NOBODY[@]}" ./softpt record true && skip "this kernel has no paranoia above 2"
	refuses 125 'sysctl kernel.perf_event_paranoid=2' "${NOBODY[@]}" ./softpt record true
	exits 1 "${NOBODY[@]}" ./softpt doctor
	expect_match '^FAIL +permission +perf_event_paranoid is 3' out
	expect_match '-> sudo sysctl kernel.perf_event_paranoid=2' out
}

bad_files_are_named()
{
	record "$CALLGRAPH" fib 10
	: > empty
	head -c 120 perf.data > header
	refuses_each <<-EOF
		1|cannot open nothing: No such file|report nothing
		1|empty is empty|report empty
		1|is not a perf.data file|report $CALLGRAPH
		1|\. is not a regular file|report .
		1|header is cut off or corrupt in its header|report header
		1|is the recording itself|report -o perf.data
		1|cannot create nowhere/x|report -o nowhere/x
		1|cannot write /dev/full: No space left|report -o /dev/full
	EOF
	record --filter=nap "$CALLGRAPH" fib 1
	refuses 1 'holds no instructions' softpt report -f flame -o flame.svg
	[[ ! -e flame.svg ]] || fail "flame.svg was left behind"
}

# overwrite FILE OFFSET: with the standard input.
overwrite()
{
	dd of="$1" bs=1 seek="$2" conv=notrunc status=none
}

damage_is_named_and_the_rest_is_shown()
{
	local size

	record "$CALLGRAPH" spin 600000
	size=$(stat -c %s perf.data)
	head -c $((size * 3 / 4)) perf.data > short
	report 3 short
	expect_match 'short is cut off after' err
	expect_calls 1 'main;run_spin;spin'

	cp perf.data spoilt
	printf '\2\377%.0s' {1..64} | overwrite spoilt $((size * 3 / 4))
	report 3 spoilt
	expect_match 'corrupt' err
	expect_calls 1 'main;run_spin;spin'
}

random_damage_never_crashes()
{
	local seed=${SEED:-$$} size status

	echo "SEED=$seed"
	RANDOM=$seed
	record "$CALLGRAPH" threads 5
	size=$(stat -c %s perf.data)
	for ((round = ${LONG:+2000 + }10; round; round--)); do
		cp perf.data spoilt
		printf '%b' "\\0$((RANDOM % 4))$((RANDOM % 8))$((RANDOM % 8))"{,,} |
			overwrite spoilt $((RANDOM % size))
		status=0
		timeout 60 softpt report spoilt > out 2> err || status=$?
		[[ $status == 0 || ($status == [13] && -s err) ]] || fail "status $status"
	done
}

missing_and_changed_binaries_are_named()
{
	# Another case may have left the program in the build-ID cache.
	export HOME=$PWD
	cp "$DYNAMIC" program
	record --no-buildid-cache ./program fib 10
	cp "$PROGS/callgraph_throw" program
	report 3
	expect_match '/program has changed since the recording' err
	rm program
	report 3
	expect_match '/program is missing' err
	cp "$DYNAMIC" program
	report 0
	expect_calls 177 fib
}

generated_code_is_named_and_skipped()
{
	record --no-code "$CALLGRAPH" jit 200000
	report 3
	expect_match 'in no file, such as a JIT' err
	expect_calls 1 leaf
}

a_wrecked_code_cache_is_named_and_the_trace_goes_on()
{
	refuses 0 'lost sight of the program' record --engine=translate "$CALLGRAPH" wreck
	report 3
	expect_match 'lost sight of the program' err
	expect_no_match 'buffer was full|corrupt' err
	expect_calls 1 leaf
}

# hidden DIRECTORY SCRIPT: runs the script where the directory is empty and writable.
hidden()
{
	unshare --mount bash -ec "mount -t tmpfs none $1; $2"
}

doctor_finds_a_healthy_machine()
{
	local vendor=note checks="module kernel CPU permission clock locked Secure"

	grep -q GenuineIntel /proc/cpuinfo && vendor=ok
	# An earlier test in this guest may have thrashed the code cache on purpose.
	(($(< "$STATISTICS/full_flushes") < 3)) || checks+=" code"
	exits 0 softpt doctor --quick
	expect_eq "$checks" \
		"$(awk '/^(ok|note)/ { print $2 }' out | xargs)" "the checks"
	expect_match "^$vendor +CPU vendor" out
}

doctor_has_a_fix_for_a_missing_module()
{
	exits 1 hidden /sys/bus/event_source/devices 'softpt doctor'
	expect_match '^FAIL +module .*not loaded' out
	expect_match '-> sudo modprobe softpt' out
	refuses 125 'module is not loaded' hidden /sys/bus/event_source/devices 'softpt record true'
}

doctor_has_a_fix_for_an_old_kernel()
{
	exits 1 setarch --uname-2.6 softpt doctor
	expect_match '^FAIL +kernel +2\.6.* is too old' out
}

doctor_has_a_fix_for_secure_boot()
{
	local vars=/sys/firmware/efi/efivars

	exits 1 hidden /sys "mkdir -p $vars
		printf '\6\0\0\0\1' > $vars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c
		softpt doctor"
	expect_match '^FAIL +Secure Boot +on' out
	expect_match '-> .*mokutil --import' out
}

doctor_has_a_fix_for_a_locked_memory_limit()
{
	invite_nobody
	set_sysctl perf_event_paranoid 2
	exits 0 "${NOBODY[@]}" prlimit --memlock=0 ./softpt doctor --quick
	expect_match '^note +locked memory' out
	set_sysctl perf_event_mlock_kb 16
	exits 1 "${NOBODY[@]}" prlimit --memlock=0 ./softpt doctor
	expect_match '^FAIL +locked memory' out
	expect_match "-> raise 'ulimit -l'" out
}

check wrong_flags_are_named
check help_is_there
check a_false_start_leaves_nothing_behind
check a_second_tracer_is_refused
check missing_permission_is_explained
check bad_files_are_named
check damage_is_named_and_the_rest_is_shown
check random_damage_never_crashes
check missing_and_changed_binaries_are_named
check generated_code_is_named_and_skipped
check a_wrecked_code_cache_is_named_and_the_trace_goes_on
check doctor_finds_a_healthy_machine
check doctor_has_a_fix_for_a_missing_module
check doctor_has_a_fix_for_an_old_kernel
check doctor_has_a_fix_for_secure_boot
check doctor_has_a_fix_for_a_locked_memory_limit
finish
