/* SPDX-License-Identifier: GPL-2.0 */
/* A sampling counter with its ring, and the samples that have been read from it. */
#ifndef SELFTESTS_SAMPLER_H
#define SELFTESTS_SAMPLER_H

#include "counter.h"
#include "path.h"
#include "ring.h"

/* A PERF_RECORD_SAMPLE, as sampler_attr() asks for it. */
struct sample {
	struct perf_event_header header;
	__u64 ip;
	__u32 pid, tid;
	__u64 time, addr, id, period;
};

struct sampler {
	int fd;
	struct ring ring;
	struct {
		struct sample *at;
		size_t count, capacity;
	} samples;
	struct path ips;	/* of those samples */
	__u64 lost;		/* as PERF_RECORD_LOST has reported */
};

struct perf_event_attr sampler_attr(const char *engine, enum counted event, __u64 period);

/* Opens and maps a counter. Its ring holds @room samples or more. */
void sampler_open(struct sampler *sampler, const struct perf_event_attr *attr, pid_t pid, int cpu,
		  size_t room);

/* Takes the new samples out of the ring. Returns how many there were. */
size_t sampler_drain(struct sampler *sampler);
void sampler_close(struct sampler *sampler);

#endif
