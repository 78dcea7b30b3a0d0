// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proc.h"
#include "test_cgroup.h"

bool test_cgroup_create(void)
{
	if (write_text("/sys/fs/cgroup/cgroup.subtree_control", "+memory"))
		return false;
	test_cgroup_remove();
	MUST(mkdir(TEST_CGROUP, 0755));
	return true;
}

void test_cgroup_add(pid_t pid)
{
	char text[16];

	snprintf(text, sizeof(text), "%d", pid);
	MUST(write_text(TEST_CGROUP "/cgroup.procs", text));
}

void test_cgroup_remove(void)
{
	write_text(TEST_CGROUP "/cgroup.kill", "1");
	WAIT_UNTIL(!rmdir(TEST_CGROUP) || errno == ENOENT);
}
