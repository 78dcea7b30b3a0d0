/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A scenario is a function that reports what it can see of itself with OBSERVE(). It passes if
 * it sees the same traced as untraced, and if its trace decodes all the way through.
 */
#ifndef SELFTESTS_SCENARIO_H
#define SELFTESTS_SCENARIO_H

#include <signal.h>
#include <ucontext.h>

#include "child.h"

#define TRAP_FLAG	0x100
#define NOBODY		65534

/* Defines "long name(long)" in assembly. */
#define ASM_FUNCTION(name, body)							\
	long name(long arg);								\
	extern const char name##_end[];							\
	asm(".pushsection .text\n" #name ":\n" body "\n" #name "_end:\n.popsection")

/* Declares a label inside such a function. */
#define ASM_LABEL(name) extern const char name[]

/* For the scenario's first thread, its signal handlers and its observer. */
#define OBSERVE(value) observe((__u64)(value), #value, __LINE__)
void observe(__u64 value, const char *what, int line);

/* For what a scenario cannot OBSERVE(), because it rightly differs between the runs. */
bool scenario_is_traced(void);

/* Tells the decoder that from here on, @address holds these instructions. */
void announce_code(const void *address, const void *bytes, size_t size);

/* The handler runs on an alternate stack, with @flags added to SA_SIGINFO. */
void on_signal(int signal, void (*handler)(int, siginfo_t *, void *), int flags);

static inline greg_t *saved_regs(void *context)
{
	return ((ucontext_t *)context)->uc_mcontext.gregs;
}

/*
 * Runs @scenario in a child three times: untraced, traced, and traced with a counter that its
 * threads and children inherit. Prints the first difference.
 */
bool behaves_as_untraced(const char *engine, void (*scenario)(void));

/* The same, while @observer, a debugger say, works on the child. It must call child_go(). */
bool looks_as_untraced(const char *engine, void (*scenario)(void),
		       void (*observer)(struct child *child));

/* A test that consists of a scenario; its body follows. */
#define SCENARIO(fixture, name)								\
	static void name(void);								\
	TEST_F(fixture, name)								\
	{										\
		EXPECT_TRUE(behaves_as_untraced(variant->engine, name));		\
	}										\
	static void name(void)

/* A test that consists of an observer of @scenario; its body follows, and is given "child". */
#define OBSERVER(fixture, name, scenario)						\
	static void name(struct child *child);						\
	TEST_F(fixture, name)								\
	{										\
		EXPECT_TRUE(looks_as_untraced(variant->engine, scenario, name));	\
	}										\
	static void name(struct child *child)

#endif
