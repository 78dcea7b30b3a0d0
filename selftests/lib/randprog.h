/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Random x86-64 programs. Each is a function of its seed alone, and ends. It keeps live values
 * in every register, the flags and the red zone across every kind of branch, so whatever an
 * engine disturbs shows in the result.
 */
#ifndef SELFTESTS_RANDPROG_H
#define SELFTESTS_RANDPROG_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define RANDPROG_VARIABLES		32
#define RANDPROG_ARITHMETIC_FLAGS	0x8d5

/* All that a program computes. */
struct randprog_state {
	uint64_t regs[16];
	uint64_t flags;
	uint64_t variables[RANDPROG_VARIABLES];
};

struct randprog {
	uint8_t *code;
	size_t size;
	void (*entry)(void);
	uint8_t *body;		/* calls all functions, on the registers and stack that it gets */
	struct randprog_state *state;
	struct randprog_state initial;
	char file[32];		/* that the code is mapped from, or empty */
};

/*
 * Half of all seeds give a low address, more than 2 GiB from any library or code cache.
 * Half put the code in a file: the translator treats anonymous memory differently.
 */
int randprog_create(struct randprog *prog, uint64_t seed);
/* The same code, at @address if that is free. */
int randprog_create_at(struct randprog *prog, uint64_t seed, uint64_t address);
void randprog_destroy(struct randprog *prog);

/* Runs the program from its initial state, and leaves the result in @prog->state. */
void randprog_run(const struct randprog *prog);

static inline bool randprog_contains(const struct randprog *prog, uint64_t ip)
{
	return ip - (uint64_t)prog->code < prog->size;
}

#endif
