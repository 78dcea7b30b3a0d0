/* SPDX-License-Identifier: GPL-2.0 */
/* The code and the tables of program_text.S. */
#ifndef SOFTPT_PROGRAM_TEXT_H
#define SOFTPT_PROGRAM_TEXT_H

#include "program.h"

u32 program_enter(int fd, u64 iterations, u8 *page, pid_t pid, pid_t tid);
extern const u8 program_handler[], program_restorer[];
extern const struct instruction program_add_two[], program_add_one[], program_start[],
	program_raise[], program_handle[], program_restart[], program_finish[], program_generate[],
	program_call_generated[], program_call_leaf[], program_loop[], program_leave[];

#endif
