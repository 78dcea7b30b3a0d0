// SPDX-License-Identifier: GPL-2.0
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "event.h"
#include "foster_ring.h"

#define DATA_SIZE	KIB(16)
#define AUX_SIZE	KIB(64)

bool foster_ring_is_possible(void)
{
	struct utsname kernel;

	MUST(uname(&kernel));
	return strverscmp(kernel.release, "6.18") < 0;
}

static void *map_aux(int fd)
{
	void *aux = mmap(NULL, AUX_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
			 PAGE_BYTES + DATA_SIZE);

	REQUIRE(aux != MAP_FAILED);
	return aux;
}

void foster_ring_open(struct recorder *rec, const struct perf_event_attr *maker, pid_t pid, int cpu)
{
	struct perf_event_attr dummy = event_attr("software", NULL, NULL);
	void *first_mapping;
	int fd;

	dummy.config = PERF_COUNT_SW_DUMMY;
	*rec = (struct recorder) {
		.fd = MUST(event_open(&dummy, pid, cpu, -1)),
		.aux_size = AUX_SIZE,
	};
	MUST(ring_map(&rec->ring, rec->fd, DATA_SIZE));
	rec->ring.page->aux_offset = PAGE_BYTES + DATA_SIZE;
	rec->ring.page->aux_size = AUX_SIZE;

	fd = foster_ring_join(rec, maker, pid, cpu);
	first_mapping = map_aux(fd);
	rec->aux = map_aux(rec->fd);
	MUST(munmap(first_mapping, AUX_SIZE));
	close(fd);
}

int foster_ring_join(const struct recorder *rec, const struct perf_event_attr *attr, pid_t pid,
		     int cpu)
{
	int fd = MUST(event_open(attr, pid, cpu, -1));

	MUST(ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, rec->fd));
	return fd;
}

bool foster_ring_is_blank(const struct recorder *rec)
{
	static const __u8 blank[AUX_SIZE];

	return !rec->ring.page->aux_head && !memcmp(rec->aux, blank, AUX_SIZE);
}
