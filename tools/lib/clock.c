// SPDX-License-Identifier: GPL-2.0
/* From the TSC values in a trace to nanoseconds. */
#include <sys/mman.h>
#include <time.h>

#include "internal.h"

#define NS_PER_S	1000000000ULL
#define MEASURE_NS	20000000
#define ATTEMPTS	16
#define MEASURED_SHIFT	30
#define PACKET_TSC_BITS	56

struct softpt_clock {
	int id;
	uint64_t shift, mult, zero;
	uint64_t opened_tsc;	/* has the high bits that packets lack */
};

/* A clock and the TSC, read together. */
struct reading {
	uint64_t ns, tsc;
};

static uint64_t ordered_tsc(void)
{
	__builtin_ia32_lfence();
	return __builtin_ia32_rdtsc();
}

/* The quickest of several attempts is the one that nothing interrupted. */
static int read_both(int id, struct reading *best)
{
	uint64_t quickest = UINT64_MAX;

	for (int i = 0; i < ATTEMPTS; i++) {
		uint64_t start = ordered_tsc(), took;
		struct timespec now;

		if (clock_gettime(id, &now))
			return -errno;
		took = ordered_tsc() - start;
		if (took <= quickest) {
			quickest = took;
			best->ns = now.tv_sec * NS_PER_S + now.tv_nsec;
			best->tsc = start + took / 2;
		}
	}
	return 0;
}

static int measure_conversion(struct softpt_clock *clock)
{
	struct timespec left = { .tv_nsec = MEASURE_NS };
	struct reading first = {}, last = {};
	int err = read_both(clock->id, &first);

	if (err)
		return err;
	while (nanosleep(&left, &left) && errno == EINTR)
		;
	err = read_both(clock->id, &last);
	if (err)
		return err;
	if (last.tsc <= first.tsc || last.ns <= first.ns)
		return -ERANGE;

	clock->shift = MEASURED_SHIFT;
	clock->mult = ((__uint128_t)(last.ns - first.ns) << clock->shift) / (last.tsc - first.tsc);
	clock->zero = last.ns - softpt_clock_ns(clock, last.tsc);
	return 0;
}

/* Any event's control page has the conversion, if sched_clock() runs on the TSC. */
static int read_perf_conversion(struct softpt_clock *clock)
{
	struct perf_event_mmap_page *page;
	struct perf_event_attr attr;
	int fd, err;

	softpt_event_init(&attr, sizeof(attr), PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
	fd = softpt_event_open(&attr, 0, -1, -1);
	if (fd < 0)
		return fd;
	page = mmap(NULL, PAGE_BYTES, PROT_READ, MAP_SHARED, fd, 0);
	err = page == MAP_FAILED ? -errno : 0;
	close(fd);
	if (err)
		return err;

	/* The event never runs, so nothing updates the page while it is read. */
	if (!page->cap_user_time_zero || !page->time_mult)
		err = -EOPNOTSUPP;
	clock->shift = page->time_shift;
	clock->mult = page->time_mult;
	clock->zero = page->time_zero;
	munmap(page, PAGE_BYTES);
	return err;
}

int softpt_clock_open(int id, struct softpt_clock **clock)
{
	struct softpt_clock new = { .id = id, .opened_tsc = __builtin_ia32_rdtsc() };
	int err = id == SOFTPT_CLOCK_PERF ? read_perf_conversion(&new) : measure_conversion(&new);

	*clock = NULL;
	if (err)
		return err;
	*clock = malloc(sizeof(new));
	if (!*clock)
		return -ENOMEM;
	**clock = new;
	return 0;
}

uint64_t softpt_clock_ns(const struct softpt_clock *clock, uint64_t tsc)
{
	const int missing = 64 - PACKET_TSC_BITS;

	/* Take the nearest TSC value that has these low 56 bits: the others are months away. */
	tsc = clock->opened_tsc + ((int64_t)((tsc - clock->opened_tsc) << missing) >> missing);
	return clock->zero + (uint64_t)((__uint128_t)tsc * clock->mult >> clock->shift);
}

void softpt_clock_formula(const struct softpt_clock *clock, uint64_t *shift, uint64_t *mult,
			  uint64_t *zero)
{
	*shift = clock->shift;
	*mult = clock->mult;
	*zero = clock->zero;
}

int softpt_clock_drift(const struct softpt_clock *clock, uint64_t *now, int64_t *drift)
{
	struct reading reading = {};
	int err = clock->id == SOFTPT_CLOCK_PERF ? -EINVAL : read_both(clock->id, &reading);

	if (err)
		return err;
	*now = reading.ns;
	*drift = softpt_clock_ns(clock, reading.tsc) - reading.ns;
	return 0;
}

void softpt_clock_close(struct softpt_clock *clock)
{
	free(clock);
}
