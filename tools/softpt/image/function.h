/* SPDX-License-Identifier: GPL-2.0 */
/* The functions of one profile, one for each name. */
#ifndef SOFTPT_FUNCTION_H
#define SOFTPT_FUNCTION_H

#include <stdint.h>

#include "elf/names.h"
#include "util/alloc.h"

#define STUB_NAME "[plt]"

enum measure { INSTRUCTIONS, TIME, MEASURES };

enum function_role {
	ROLE_PLAIN,
	ROLE_STUB,	/* a PLT entry, which counts as part of its caller */
	ROLE_SETJMP,	/* its caller is where a longjmp can land */
	ROLE_SWITCH,	/* it ends on another stack */
	ROLE_YIELD,	/* from here on, another thread may resume its callers */
	ROLE_RESTACK,	/* it switches to a larger copy of the same stack */
	ROLE_THUNK,	/* the kernel branches and returns through it */
};

enum ownership { OWNERSHIP_UNDECIDED, OWNED_BY_USER, OWNED_BY_LIBRARY };

struct function {
	enum function_role role;
	enum ownership ownership;	/* see function_is_library() */
	bool unnamed;		/* @symbol is FILE+0xOFFSET */
	bool inlined;		/* the copies within other functions, as distinct from its own code */

	/*
	 * Unlike sums over the call tree, @calls and self[INSTRUCTIONS] are exact however deep or
	 * large the tree is, and leave out PLT entries.  profile_finish() sets the rest.
	 */
	u64 calls;
	u64 self[MEASURES];
	u64 total;		/* instructions, callees included */

	char *symbol;
	struct binary *binary;	/* where a replay first met it, or NULL */
	u64 offset;
	const char *object;	/* the path of a binary that has it, or NULL */
	const char *build;	/* with @object: equal for two binaries if their code is */
	const char *file;	/* where it is defined, or NULL; set with @ownership */
	u32 line;

	struct functions *owner;
	char *label;		/* see function_label() */
	void *data;		/* the output's own */
};

/* A zeroed one is empty. */
struct functions {
	struct function **at;	/* also some that never ran */
	size_t len, room;
	void *by_symbol;
	bool full_names;	/* labels have parameters and template arguments */
};

/* These add the function if it is new.  @symbol ends after @len bytes, or at a NUL. */
struct function *function_named(struct functions *functions, const char *symbol, size_t len);
struct function *function_in_kernel(struct functions *functions, const char *symbol, size_t len);
struct function *function_inlined(struct functions *functions, const char *symbol);

const char *function_label(struct function *function);

#endif
