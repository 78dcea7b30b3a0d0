// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "module.h"
#include "proc.h"
#include "test_module.h"

bool test_module_load(const char *name)
{
	const char *driver = MODULE_FILE;
	char path[PATH_MAX];
	int file;

	if (!driver)
		return false;
	snprintf(path, sizeof(path), "%s/test-modules/%s.ko", dirname(strdupa(driver)), name);
	file = open(path, O_RDONLY);
	if (file < 0)
		return false;
	if (syscall(SYS_finit_module, file, "", 0) && errno != EEXIST)
		die("cannot load %s", path);
	close(file);
	return true;
}

void test_module_unload(const char *name)
{
	WAIT_UNTIL(!syscall(SYS_delete_module, name, O_NONBLOCK) || errno == ENOENT);
}
