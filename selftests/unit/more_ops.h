/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SOFTPT_MORE_OPS_H
#define SOFTPT_MORE_OPS_H

/* What randprog_create() makes its programs of. The last two need variables at the GS base. */
extern enum op_set {
	USUAL_OPS,
	GS_OPS,		/* those, and all uses of GS */
	REENTRANT_OPS,	/* for threads that each have their own stack and GS base */
} more_ops;

#endif /* SOFTPT_MORE_OPS_H */
