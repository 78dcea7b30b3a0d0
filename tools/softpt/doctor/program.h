/* SPDX-License-Identifier: GPL-2.0 */
/* The program of the self-test, and the instructions that a run of it must retire. */
#ifndef SOFTPT_PROGRAM_H
#define SOFTPT_PROGRAM_H

#include <sys/types.h>

#include "util/alloc.h"

#define PROGRAM_PAGE_SIZE 4096

struct instruction {
	u64 address;
	u64 events;	/* a bit for each enum softpt_event that it adds to */
};

struct expected_path {
	DECLARE_VECTOR(struct instruction, steps);
};

/* All of its code that is not generated. */
extern const u8 program_text[], program_text_end[];

/* Once in a process, before it has threads. */
void program_prepare(void);

/*
 * Enables the event @fd, calls code that it generates in @page @iterations times, takes a signal,
 * rewrites the code, calls it as often again, and disables the event.
 * Returns false if it has computed a wrong result.
 */
bool program_run(int fd, u64 iterations, u8 *page);

/* What such a run retires while the event is enabled. */
struct expected_path program_path(u64 iterations, const u8 *page);
u64 program_length(u64 iterations);

#endif
