#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: slow quick(says_nothing_of_a_few_steps)
# softpt record says when stepping has slowed a program, and how to find out why;
# softpt doctor, when it will.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"
. "$(dirname "$0")/lib/command.sh"

STEPPED=$PROGS/stepped

# expect_warning REASON ARGUMENT...: in the file err. The line that it prints, run with those
# arguments after it, counts many steps for that reason and no other.
expect_warning()
{
	local line

	expect_match 'single-stepping has slowed the program: [0-9,]{6,} instructions' err
	line=$(sed -n 's/.*for the reasons.*: perf stat/perf stat -x, -o counts/p' err)
	bash -c "$line \"\$@\"" - "${@:2}"
	expect_eq "softcount/fallbacks-$1/u" \
		"$(awk -F, '/fallbacks/ && $1 > 500 { print $3 }' counts)" "reasons in $(< counts)"
}

names_32_bit_code_to_an_unprivileged_user()
{
	may_step compat unbounded
	invite_nobody
	cp "$PROGS/stepped32" .
	set_sysctl perf_event_paranoid 2
	exits 0 "${NOBODY[@]}" ./softpt record ./stepped32 plainly
	expect_warning compat softpt record -o again.data ./stepped32 plainly
}

names_the_reason_of_a_child()
{
	may_step notsc unbounded
	exits 0 record sh -c "$STEPPED without-rdtsc; true"
	expect_warning notsc softpt record sh -c "$STEPPED without-rdtsc; true"
}

# attach_among_threads [COMMAND...]: COMMAND starts the recorder, which is left in $!.
attach_among_threads()
{
	may_step flags unbounded
	may_step instruction unbounded
	"$STEPPED" among-threads forever &
	at_exit "kill $! 2> /dev/null"
	wait_until test -e ready
	"$@" softpt record -q -p $! 2> err &
	at_exit "kill $! 2> /dev/null"
}

warns_of_one_thread_among_many_before_the_end()
{
	attach_among_threads
	wait_until grep -q reason err
	expect_warning flags --timeout 1000
	kill $!
	wait $!
}

# 42 threads take two descriptors on each CPU, and the recorder a few of its own.
records_with_no_descriptors_to_spare()
{
	attach_among_threads prlimit --nofile=$((42 * 2 * $(getconf _NPROCESSORS_ONLN) + 12))
	wait_until has_report
	kill $!
	wait $!
	expect_eq "" "$(< err)" "messages"
}

# is_silent ARGUMENT...
is_silent()
{
	exits 0 record "$@"
	expect_no_match 'stepping|reason|cache' err
}

says_nothing_of_ordinary_programs()
{
	is_silent sh -c "ls -l /usr; date; $DYNAMIC threads 15"
	is_silent --snapshot "$STEPPED" plainly
}

says_nothing_of_a_few_steps()
{
	may_step compat 10005
	is_silent "$PROGS/counted32"
}

says_nothing_if_stepping_was_asked_for()
{
	is_silent --engine=step "$STEPPED" plainly
}

names_a_cache_that_is_too_small()
{
	local fix='raise cache_mb from 1, .*echo 64 \| sudo tee /sys/module/softpt/parameters/cache_mb'

	may_step cold 100
	set_param cache_mb 1
	exits 0 record "$PROGS/sprawl"
	expect_match "thrashes its code cache, which was full and emptied [0-9,]+ times; $fix" err
	exits 0 softpt doctor --quick
	expect_match '^note +code cache +programs have thrashed it' out
	expect_match "-> $fix" out
}

# doctor_sees FILE TEXT: in place of the kernel's file, or of its whole directory.
doctor_sees()
{
	echo "$2" > mock
	exits 0 unshare --mount sh -ec "
		[ -e $1 ] || { mount -t tmpfs none ${1%/*/*}; mkdir ${1%/*}; touch $1; }
		mount --bind mock $1
		softpt doctor --quick"
}

doctor_foresees_shadow_stacks()
{
	doctor_sees /proc/1/status $'x86_Thread_features:\tshstk'
	expect_match '^note +stepping +.*shadow stacks' out
	expect_match '-> .*GLIBC_TUNABLES=glibc.cpu.hwcaps=-SHSTK' out
	GLIBC_TUNABLES=glibc.cpu.hwcaps=-SHSTK doctor_sees /proc/1/status $'x86_Thread_features:\tshstk'
	expect_no_match 'shadow stacks' out
}

doctor_foresees_selinux()
{
	doctor_sees /sys/fs/selinux/enforce 1
	expect_match '^note +stepping +SELinux' out
	expect_match '-> .*audit2allow' out
	doctor_sees /sys/fs/selinux/enforce 0
	expect_no_match SELinux out
}

doctor_foresees_the_step_engine()
{
	set_param engine step
	exits 0 softpt doctor --quick
	expect_match '^note +stepping +.*engine is step' out
}

check names_32_bit_code_to_an_unprivileged_user
check names_the_reason_of_a_child
check warns_of_one_thread_among_many_before_the_end
check records_with_no_descriptors_to_spare
check says_nothing_of_ordinary_programs
check says_nothing_of_a_few_steps
check says_nothing_if_stepping_was_asked_for
check names_a_cache_that_is_too_small
check doctor_foresees_shadow_stacks
check doctor_foresees_selinux
check doctor_foresees_the_step_engine
finish
