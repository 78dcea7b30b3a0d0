// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "sampler.h"

struct perf_event_attr sampler_attr(const char *engine, enum counted event, __u64 period)
{
	struct perf_event_attr attr = counter_attr(engine, event);

	attr.sample_period = period;
	attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR |
			   PERF_SAMPLE_ID | PERF_SAMPLE_PERIOD;
	return attr;
}

void sampler_open(struct sampler *sampler, const struct perf_event_attr *attr, pid_t pid, int cpu,
		  size_t room)
{
	size_t size = PAGE_BYTES;

	while (size <= room * sizeof(struct sample))
		size *= 2;
	*sampler = (struct sampler) { .fd = MUST(event_open(attr, pid, cpu, -1)) };
	MUST(ring_map(&sampler->ring, sampler->fd, size));
}

size_t sampler_drain(struct sampler *sampler)
{
	size_t before = sampler->samples.count;
	union record record;
	struct sample sample;

	while (ring_next(&sampler->ring, &record)) {
		if (record.header.type == PERF_RECORD_LOST)
			sampler->lost += record.body.words[1];
		if (record.header.type != PERF_RECORD_SAMPLE)
			continue;
		memcpy(&sample, &record, sizeof(sample));
		APPEND(&sampler->samples, sample);
		APPEND(&sampler->ips, sample.ip);
	}
	return sampler->samples.count - before;
}

void sampler_close(struct sampler *sampler)
{
	ring_unmap(&sampler->ring);
	close(sampler->fd);
	free(sampler->samples.at);
	path_free(&sampler->ips);
}
