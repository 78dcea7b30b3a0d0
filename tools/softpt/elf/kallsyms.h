/* SPDX-License-Identifier: GPL-2.0 */
/* The kernel's list of symbols, and the stretches of code that it describes. */
#ifndef SOFTPT_KALLSYMS_H
#define SOFTPT_KALLSYMS_H

#include "util/alloc.h"

#define KERNEL_NAME	"[kernel]"
/* Reports end the names of the kernel's functions with this, as a program may have the same. */
#define KERNEL_MARK	" [k]"

struct kernel_symbol {
	u64 address;
	const char *name;
	const char *owner;	/* KERNEL_NAME, or a module's name in brackets */
	bool is_code;
};

/* The text of the kernel's image, or of one module. */
struct kernel_text {
	const char *owner;
	u64 start, end;
	const struct kernel_symbol *symbols;	/* by address; of aliases, the kernel's choice first */
	size_t count;
};

struct kallsyms {
	char *file;		/* as it was read */
	size_t size;
	DECLARE_VECTOR(struct kernel_symbol, symbols);
	DECLARE_VECTOR(struct kernel_text, texts);	/* none if the addresses are hidden */
};

bool kallsyms_read(struct kallsyms *kallsyms, const char *path);
size_t kernel_name_length(const char *name);
u64 kernel_symbol_size(const struct kernel_text *text, const struct kernel_symbol *symbol);

static inline bool is_kernel_address(u64 address)
{
	return address >> 63;
}

#endif
