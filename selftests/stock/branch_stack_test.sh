#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# tags: slow
# Stock perf records branch stacks, and BOLT and AutoFDO make a working program from them. The
# commands are those of Documentation/tools.rst.

. "$(dirname "$0")/lib/tap.sh"
. "$(dirname "$0")/lib/softpt.sh"

PATH=/usr/lib/llvm-19/bin:$PATH
readonly TURNS=20000
# clang is slow in an emulated guest, so the cases share its program.
readonly BUILT=$tap_dir/machine

# sample EVENT PERIOD PROGRAM OPTION...
sample()
{
	may_step sample 2000
	"${PERF_RECORD[@]}" -e "softcount/$1/u" -c "$2" "${@:4}" -- "$3" "$TURNS" > right.txt
}

# A branch of perf's filter has just these types. The program has some of each.
perf_record_filters()
{
	sample branches-taken 1009 "$PROGS/machine" "$1"
	perf script -F brstack > stacks.txt
	expect_eq "$2" "$(grep -o '/[A-Z_]\{3,\}' stacks.txt | sort -u | tr -d / | xargs)" "types"
	expect_eq 32 "$(tail -n 1 stacks.txt | wc -w)" "entries"
	expect_no_match '/[PM]/' stacks.txt
}

# The program has no frame pointers.
perf_report_shows_call_graphs()
{
	sample instructions 10007 "$PROGS/machine" --call-graph lbr
	perf report --stdio --no-children --sort symbol -g folded,0,caller,count > report.txt
	expect_match '^[0-9]+ _start;.*;main;run;operate;collatz$' report.txt
	expect_match '^[0-9]+ _start;.*;main;run;operate;digits$' report.txt
	grep -E '^[0-9]+ .*(collatz|digits)' report.txt | grep -v ';main;run;operate;[a-z]*$' > odd.txt ||
		true
	expect_no_match . odd.txt
}

compile()
{
	clang -O2 -gline-tables-only -fdebug-info-for-profiling -Wl,--emit-relocs \
		"$PROGS/machine.c" "$@"
}

need_program()
{
	command -v llvm-bolt llvm-profgen clang > /dev/null || fail "install LLVM 19, with BOLT"
	[[ -e $BUILT ]] || compile -o "$BUILT"
}

profile_from_samples()
{
	sample branches-taken 1009 "$BUILT" -b
}

# With a rival for its CPU, and page faults. Only a system call may show as a way out.
profile_from_a_trace()
{
	taskset -c 0 sh -c 'while :; do sleep 0.01; done' &
	at_exit "kill $!"
	taskset -pc 0 "$BASHPID" > /dev/null
	pt_record noirq,lossless --per-thread -- "$BUILT" "$TURNS" > right.txt
	perf script --itrace=be -F flags,ip | grep -e 'tr end' -e 'trace error' > ends.txt
	expect_eq "$(wc -l < ends.txt)" "$(grep -c syscall ends.txt)" "ends that are system calls"
	mv perf.data trace.data
	perf inject -i trace.data -o perf.data --itrace=i10007il32 --strip
}

expect_same_result()
{
	expect_eq "$(< right.txt)" "$("$1" "$TURNS")" "the optimised program's result"
}

optimise_with_bolt()
{
	perf2bolt --ignore-build-id -p perf.data -o profile.fdata "$BUILT" > said.txt 2>&1 ||
		fail "$(< said.txt)"
	expect_match 'read [1-9][0-9]+ samples' said.txt
	expect_match ' 0 samples \(0.0%\) were ignored' said.txt
	expect_match 'mismatching disassembled function contents: 0 ' said.txt
	expect_match '^1 operate [0-9a-f]+ 1 collatz 0 ' profile.fdata
	expect_no_match ' never ' profile.fdata

	llvm-bolt "$BUILT" -o bolted -data=profile.fdata -reorder-blocks=ext-tsp \
		-reorder-functions=cdsort -split-functions > said.txt 2>&1 || fail "$(< said.txt)"
	expect_no_match 'invalid|stale' said.txt
	expect_match 'reordering modified layout of [1-9]' said.txt
	expect_same_result ./bolted
}

optimise_with_autofdo()
{
	llvm-profgen --binary="$BUILT" --perfdata=perf.data --format=text --output=profile.txt \
		> said.txt 2>&1 || fail "$(< said.txt)"
	# A stub of the PLT is in no function.
	sed -i '/do not belong to any functions/d' said.txt
	expect_no_match 'of (samples|branches)|[Ii]nvalid|No samples' said.txt
	expect_match '^collatz:[1-9]' profile.txt
	expect_no_match '^never:[1-9]' profile.txt

	compile -fprofile-sample-use=profile.txt -Rpass-analysis=sample-profile -o tuned 2> said.txt
	expect_match 'Applied [1-9][0-9]* samples from profile' said.txt
	expect_same_result ./tuned
}

both_optimisers_take_a_profile()
{
	need_program
	"profile_$1"
	optimise_with_bolt
	optimise_with_autofdo
}

hide_kernel_symbols
check perf_record_filters -b "CALL COND IND IND_CALL RET UNCOND"
check perf_record_filters -jany_call,ind_jmp,u "CALL IND IND_CALL"
check perf_report_shows_call_graphs
check both_optimisers_take_a_profile from_samples
check both_optimisers_take_a_profile from_a_trace
finish
