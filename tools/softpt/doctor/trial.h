/* SPDX-License-Identifier: GPL-2.0 */
/* Runs the program of program.h on the calling thread, and checks what the driver says. */
#ifndef SOFTPT_TRIAL_H
#define SOFTPT_TRIAL_H

#include "util/types.h"

struct trial {
	u32 trace_pmu, count_pmu;
	u64 engine;		/* SOFTPT_ENGINE_* */
	u8 *page;		/* this thread's own, for generated code */
	char *mismatch;		/* gets the first thing that was wrong */
	bool stepped;		/* trial_count() found that the translate engine mostly fell back */
};

void trial_trace(struct trial *trial, u64 iterations);
void trial_count(struct trial *trial, u64 iterations);
void trial_sample(struct trial *trial, u64 iterations);

/* Nanoseconds of CPU time for each iteration of a long run. */
double trial_time_untraced(struct trial *trial);
double trial_time_traced(struct trial *trial);
double trial_time_counted(struct trial *trial);

#endif
