#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: slow kvm(passes_traced:x86/mov_ss_trap_64)
# The kernel's own x86, rseq, exec and pkey selftests give the same results traced as untraced.
. "$(dirname "$0")/lib/tap.sh"
. "$SELFTESTS/lib/softpt.sh"

KERNEL_TESTS=$SELFTESTS/kernel
export LD_LIBRARY_PATH=$KERNEL_TESTS/rseq

# Some take minutes in an emulator. Stepping even a short program takes a second, and 32-bit code
# is always stepped, so by default only those about traps, flags and signals are, and only once.
is_long()
{
	local traps='single_step|sigreturn|syscall_nt|ptrace_syscall|syscall_vdso|rseq/basic_test'

	traps+='|mov_ss_trap_64'
	if [[ $ENGINE == step ]]; then
		[[ ! $1 =~ $traps ]]
	else
		[[ $1 =~ _32$|syscall_numbering|ldt_gdt|sysret_ss_attrs|nx_stack ]] ||
			[[ $1 =~ protection_keys|execveat|load_address.*000000$ ]]
	fi
}

# They are about traps, flags and segments, but each also runs 100,000 instructions to start.
may_step_on_purpose()
{
	case $1 in
	*_32)
		may_step compat unbounded
		may_step any 5000 ;;
	x86/test_shadow_stack_64)
		may_step shstk unbounded
		may_step any 5000 ;;
	x86/mov_ss_trap_64)
		may_step any 2000 ;;
	x86/ldt_gdt_64 | x86/nx_stack_64 | x86/sysret_ss_attrs_64)
		may_step any 20000 ;;
	x86/*)
		may_step any 2000 ;;
	rseq/*)
		# Each thread starts cold, and so does the handler of each injected signal.
		may_step_racy cold 2000 ;;
	exec/*)
		may_step cold 400 ;;
	mm/*)
		# These switch keys all the time, and run code that is execute-only.
		may_step any 400
		[[ $1 != mm/protection_keys ]] || may_step any 2000
		may_step instruction unbounded
		may_step pkey unbounded ;;
	esac
}

# run NAME COMMAND...: leaves its output in NAME.txt, and its status and failures in NAME.
run()
{
	local status=0

	timeout 1200 "${@:2}" > "$1.txt" 2>&1 || status=$?
	echo "status $status, $(grep -Ec '^(\[FAIL|not ok)' "$1.txt" || true) failures" > "$1"
}

# QEMU 10 saves RF as set at any interrupt, and a slow run meets more of those. The flags are
# register 16 in 32-bit code, and 17 in 64-bit code.
failed_only_through_rf()
{
	is_emulated && grep -q '^\[FAIL' traced.txt &&
		! grep '^\[FAIL' traced.txt |
			grep -Evq 'Reg 1[67] mismatch: requested 0x(...); got 0x10\1$'
}

# passes_traced TEST [ARG...]
passes_traced()
{
	local test=$KERNEL_TESTS/$1
	local command=("$test" "${@:2}")

	! is_long "$1" || need_long
	if is_emulated; then
		case $1 in
		x86/mov_ss_trap_*)
			skip "[tcg] a watchpoint hit during a step crashes a TCG guest" ;;
		esac
	fi
	[[ -x $test ]] || fail "$test was not built"
	may_step_on_purpose "$1"
	# It wants its files in the current directory, and changes them.
	[[ $1 != exec/execveat ]] ||
		cp -a "$KERNEL_TESTS"/exec/{execveat*,Makefile,script,subdir} .
	# It forks in each of its 22 rounds, and the parent exits with 0, so its last line is the
	# verdict. Stepping a round takes over a minute, so that engine follows the first process only.
	# shellcheck disable=SC2016
	[[ $1 != mm/protection_keys || $ENGINE == step ]] ||
		command=(sh -c '"$0" | tee output | grep -F "all tests OK" || ! tail output' "$test")
	for _ in 1 2 3 4 5; do
		run traced "$PROGS/traced" "$ENGINE" "${command[@]}"
		failed_only_through_rf || break
	done
	[[ $(< traced) != 'status 0,'* ]] || return 0

	cat traced.txt
	can_reload || fail "$(< traced); set SOFTPT_KO to see if it passes without the module"
	without_module run untraced "${command[@]}"
	expect_eq "$(< untraced)" "$(< traced)" "the result, against that without the module"
	skip "[any] it does not pass untraced here either"
}

for test in "$KERNEL_TESTS"/x86/*_{32,64}; do
	check_engines passes_traced "x86/${test##*/}"
done
check_engines passes_traced rseq/basic_test
# Each kind of per-CPU operation, with yields and then signals injected into its critical section.
for kind in s l b m i; do
	check_engines passes_traced rseq/param_test -T $kind -t 3 -r 50 -7 -1 -m 3 -y -k
done
for test in "$KERNEL_TESTS"/exec/{execveat,non-regular,null-argv,recursion-depth,load_address.*}; do
	check_engines passes_traced "exec/${test##*/}"
done
check_engines passes_traced mm/pkey_sighandler_tests
check_engines passes_traced mm/protection_keys
finish
