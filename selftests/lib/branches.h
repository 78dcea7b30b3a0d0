/* SPDX-License-Identifier: GPL-2.0 */
/* The functions of branches.S. */
#ifndef SELFTESTS_BRANCHES_H
#define SELFTESTS_BRANCHES_H

long short_jcc(void *unused);
long near_jcc(void *unused);
long jcc_to_next(void *unused);
long loops(void *unused);
long jrcxz_and_jecxz(void *unused);
long direct_jumps(void *unused);
long indirect_jumps(void *unused);
long calls(void *unused);
long call_to_next(void *unused);
long ret_n(void *unused);
long deep_recursion(void *unused);
long unpaired_returns(void *unused);
long prefixed_branches(void *unused);
long far_returns(void *unused);
long system_calls(void *unused);
long int_0x80(void *unused);
long rep_strings(void *unused);

extern const char jcc_to_next_end[], calls_end[], deep_recursion_end[];
extern const char low_far_call[], low_far_call_end[];

#endif
