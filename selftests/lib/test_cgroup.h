/* SPDX-License-Identifier: GPL-2.0 */
/* One version 2 cgroup for a test, with the memory controller. */
#ifndef SELFTESTS_TEST_CGROUP_H
#define SELFTESTS_TEST_CGROUP_H

#include "util.h"

#define TEST_CGROUP	"/sys/fs/cgroup/softpt-test"
#define NO_TEST_CGROUP	"no memory controller in a version 2 cgroup hierarchy"

/* Makes it afresh. Returns false if this machine cannot. */
bool test_cgroup_create(void);

/* @pid is 0 for the caller. */
void test_cgroup_add(pid_t pid);

/* Kills what is left in it. It need not exist. */
void test_cgroup_remove(void);

#endif
