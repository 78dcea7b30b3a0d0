// SPDX-License-Identifier: GPL-2.0
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "module.h"
#include "sysfs.h"

int module_load(const char *options)
{
	int file = MUST(open(MODULE_FILE, O_RDONLY));
	int error = syscall(SYS_finit_module, file, options, 0) ? -errno : 0;

	close(file);
	return error;
}

int module_unload(void)
{
	return syscall(SYS_delete_module, "softpt", O_NONBLOCK) ? -errno : 0;
}

char *module_options(void)
{
	char *options;

	MUST(asprintf(&options, "name=%s engine=%s lossless=%s generic=%s cache_mb=%s kernel=%s",
		      param_get("name"), param_get("engine"), param_get("lossless"),
		      param_get("generic"), param_get("cache_mb"), param_get("kernel")));
	return options;
}
