/* SPDX-License-Identifier: GPL-2.0 */
/* Functions, one for each name. */
#ifndef SOFTPT_FUNCTION_H
#define SOFTPT_FUNCTION_H

#include "elf/names.h"

enum function_role {
	ROLE_PLAIN,
	ROLE_STUB,	/* a PLT entry, which counts as part of its caller */
	ROLE_SETJMP,	/* its caller is where a longjmp can land */
	ROLE_SWITCH,	/* it ends on another stack */
	ROLE_YIELD,	/* from here on, another thread may resume its callers */
	ROLE_RESTACK,	/* it switches to a larger copy of the same stack */
	ROLE_THUNK,	/* the kernel branches and returns through it */
};

struct function {
	char *symbol;
	char *label;
	enum function_role role;
	bool unnamed;		/* @symbol is FILE+0xOFFSET */
	bool inlined;		/* the copies within other functions, as distinct from its own code */
	struct tally *tally;
	void *data;		/* the format's own */
};

struct function *function_named(const char *symbol, size_t len);
struct function *function_in_kernel(const char *symbol, size_t len);
struct function *function_inlined(const char *symbol);
struct function *function_stub(void);
void function_use_full_names(const char *unused);
const char *function_label(struct function *function);

#endif
