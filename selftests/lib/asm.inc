/* SPDX-License-Identifier: GPL-2.0 */
/* For the selftests' assembly files. */

.macro LABEL name
	.globl	\name
\name:
.endm

.macro FUNCTION name
	.text
	.type	\name, @function
	LABEL	\name
.endm

/* Defines NAME_end. */
.macro END name
	LABEL	\name\()_end
	.size	\name, . - \name
.endm

	.section .note.GNU-stack, "", @progbits
