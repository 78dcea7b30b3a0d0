/* SPDX-License-Identifier: GPL-2.0 */
/* What the library's files share. All is inline, so that libsoftpt.a adds no names of its own. */
#ifndef SOFTPT_INTERNAL_H
#define SOFTPT_INTERNAL_H

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <softpt/softpt.h>

#define KIB		1024UL
#define PAGE_BYTES	(4 * KIB)

/*
 * Copies the caller's options to @ours. An older caller's struct is shorter, and gets defaults.
 * A newer one's is longer, and must not ask for anything in the part that we do not know.
 */
static inline int copy_opts(void *ours, size_t our_size, const void *theirs)
{
	size_t size;

	memset(ours, 0, our_size);
	if (!theirs)
		return 0;
	size = *(const size_t *)theirs;
	if (size < sizeof(size) || size > PAGE_BYTES)
		return -EINVAL;
	for (size_t i = our_size; i < size; i++)
		if (((const char *)theirs)[i])
			return -E2BIG;
	memcpy(ours, theirs, size < our_size ? size : our_size);
	return 0;
}

/* Makes @attr a disabled event of one of the driver's PMUs. */
static inline int driver_event_init(struct perf_event_attr *attr, enum softpt_pmu_kind kind,
				    uint64_t config)
{
	struct softpt_pmu *pmu;
	int err = softpt_pmu_open(kind, &pmu);

	if (err)
		return err;
	softpt_event_init(attr, sizeof(*attr), softpt_pmu_type(pmu), config);
	softpt_pmu_close(pmu);
	return 0;
}

/*
 * Events count the thread that opened them. Another thread, or the child of a fork(), would get
 * that one's results for its own, and would cut that one's region short.
 */
static inline int check_thread(pid_t opener)
{
	return gettid() == opener ? 0 : -EXDEV;
}

static inline int event_ioctl(int fd, unsigned long request, unsigned long arg)
{
	return ioctl(fd, request, arg) ? -errno : 0;
}

#endif
