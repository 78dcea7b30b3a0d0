// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "advice.h"
#include "clock.h"
#include "slowdown.h"
#include "util/message.h"
#include "util/text.h"

#define MS 1000000ULL

/* A slowed program can seem to hang, so after this much CPU time do not wait for its end. */
#define URGENT_CPU_NS	(5000 * MS)
#define READING_NS	(1000 * MS)
/* The recording opens files for as long as it runs. */
#define SPARE_FDS	32

#define COUNT_REASONS \
	"perf stat $(cd /sys/devices/softcount/events; printf ' -e softcount/%%s/u' fallbacks-*)"

struct reading {
	u64 count, cpu_ns;
};

static void warn_of_steps(const struct slowdown *slowdown, u64 count)
{
	say("single-stepping has slowed the program: %s instructions could not be translated",
	    count_text(count).s);
	/* Some reasons apply only while the thread is traced. */
	if (slowdown->pid)
		say("for the reasons, run this while recording: " COUNT_REASONS " -p %d",
		    slowdown->pid);
	else
		say("for the reasons, record again under: " COUNT_REASONS);
}

static void warn_of_flushes(const struct slowdown *slowdown, u64 count)
{
	char *fix = cache_mb_fix();

	say("the program thrashes its code cache, which was full and emptied %s times; %s",
	    count_text(count).s, fix);
	free(fix);
}

/* Any program can have a few of each, so a cause matters only if there are many, and often. */
static const struct {
	u64 event;
	u64 min_count, max_interval_ns;
	void (*warn)(const struct slowdown *slowdown, u64 count);
} causes[SLOWDOWN_CAUSES] = {
	/* A step takes 1 to 10 us on hardware, and up to some 100 us in an emulator. */
	[SLOWED_BY_STEPS] = { SOFTPT_FALLBACKS, 20000, MS / 2, warn_of_steps },
	/* Translating a full cache again takes seconds. */
	[SLOWED_BY_FLUSHES] = { SOFTPT_CACHE_FLUSHES, THRASHING_FLUSHES, 30000 * MS,
				warn_of_flushes },
};

static void open_counter(struct slowdown *slowdown, enum slowdown_cause cause, pid_t tid)
{
	struct perf_event_attr attr;
	struct rlimit files;
	int fd;

	softpt_event_init(&attr, sizeof(attr), slowdown->pmu_type, causes[cause].event);
	attr.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING;
	attr.inherit = 1;
	attr.disabled = 0;
	fd = softpt_event_open(&attr, tid, -1, -1);
	if (fd >= 0 && !getrlimit(RLIMIT_NOFILE, &files) && (u64)fd + SPARE_FDS >= files.rlim_cur)
		close(fd);
	else if (fd >= 0)
		*vector_push(&slowdown->counters[cause].fds) = fd;
}

/* After the trace events, which have the first claim on descriptors. */
void slowdown_watch(struct slowdown *slowdown, const struct events *events, pid_t attached)
{
	struct softpt_pmu *pmu;

	if ((events->config & SOFTPT_ENGINE_STEP) || softpt_pmu_open(SOFTPT_PMU_COUNT, &pmu))
		return;
	slowdown->pmu_type = softpt_pmu_type(pmu);
	slowdown->pid = attached;
	softpt_pmu_close(pmu);

	for (int cause = 0; cause < SLOWDOWN_CAUSES; cause++)
		vector_each(tid, &events->threads)
			open_counter(slowdown, cause, *tid);
}

static void check_cause(struct slowdown *slowdown, enum slowdown_cause cause, u64 min_cpu_ns)
{
	struct slowdown_counters *counters = &slowdown->counters[cause];
	struct reading sum = {}, one;

	if (counters->warned)
		return;
	vector_each(fd, &counters->fds) {
		if (read(*fd, &one, sizeof(one)) == sizeof(one)) {
			sum.count += one.count;
			sum.cpu_ns += one.cpu_ns;
		}
	}
	if (sum.cpu_ns < min_cpu_ns || sum.count < causes[cause].min_count ||
	    sum.cpu_ns / sum.count > causes[cause].max_interval_ns)
		return;
	causes[cause].warn(slowdown, sum.count);
	counters->warned = true;
}

void slowdown_poll(struct slowdown *slowdown)
{
	u64 now = clock_now();

	if (now < slowdown->next_reading_ns)
		return;
	slowdown->next_reading_ns = now + READING_NS;
	for (int cause = 0; cause < SLOWDOWN_CAUSES; cause++)
		check_cause(slowdown, cause, URGENT_CPU_NS);
}

void slowdown_finish(struct slowdown *slowdown)
{
	for (int cause = 0; cause < SLOWDOWN_CAUSES; cause++) {
		check_cause(slowdown, cause, 0);
		vector_each(fd, &slowdown->counters[cause].fds)
			close(*fd);
	}
}
