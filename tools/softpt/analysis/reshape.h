/* SPDX-License-Identifier: GPL-2.0 */
/* From the profile that a replay or a file has filled to the one that is shown. */
#ifndef SOFTPT_RESHAPE_H
#define SOFTPT_RESHAPE_H

#include "profile.h"
#include "selection.h"

struct shape {
	struct selection *selection;	/* optional; applies if it is @in_tree */
	bool my_code;			/* a library's work counts as its caller's own */
	bool inlined;			/* keep the nodes of inlined functions */
	bool jumps;			/* keep what tree_jump() says about tail calls */
	enum measure order;
};

struct profile *profile_reshape(struct profile *profile, const struct shape *shape);

#endif
