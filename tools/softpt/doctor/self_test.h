/* SPDX-License-Identifier: GPL-2.0 */
/* Checks the driver's traces, counts and samples on this machine, under both engines. */
#ifndef SOFTPT_SELF_TEST_H
#define SOFTPT_SELF_TEST_H

/* Prints its findings, and a bug report if one is a FAIL. */
void self_test(void);

#endif
