// SPDX-License-Identifier: GPL-2.0
/*
 * Trace this thread across a sleep, read the AUX buffer, and print the time of
 * each TSC packet on CLOCK_MONOTONIC, between two readings of that clock.
 */
#include <intel-pt.h>
#include <time.h>
#include <x86intrin.h>

#include "pmu.h"

#define DATA_BYTES	PAGE_BYTES
#define AUX_BYTES	(16 * PAGE_BYTES)	/* ample, so the trace does not wrap */
#define NS_PER_S	1000000000ULL

/* One moment on both clocks. */
struct moment {
	__u64 tsc;
	__u64 ns;
};

static struct moment now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (struct moment){ .tsc = __rdtsc(), .ns = time.tv_sec * NS_PER_S + time.tv_nsec };
}

/* The time that perf's own records would carry. The kernel may be updating the page. */
static __u64 perf_time(const struct perf_event_mmap_page *page, __u64 tsc)
{
	__u32 sequence;
	__u64 ns;

	do {
		sequence = __atomic_load_n(&page->lock, __ATOMIC_ACQUIRE);
		ns = page->time_zero + ((__uint128_t)tsc * page->time_mult >> page->time_shift);
		__atomic_thread_fence(__ATOMIC_ACQUIRE);
	} while (__atomic_load_n(&page->lock, __ATOMIC_RELAXED) != sequence);
	return ns;
}

static void print_time(const char *what, __u64 ns)
{
	printf("%-6s %llu.%09llu\n", what, ns / NS_PER_S, ns % NS_PER_S);
}

static void print_packets(struct perf_event_mmap_page *page, void *aux, struct moment start)
{
	__u64 head = __atomic_load_n(&page->aux_head, __ATOMIC_ACQUIRE);
	struct pt_config config = { .size = sizeof(config), .begin = aux, .end = aux + head };
	struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(&config);
	__u64 offset = start.ns - perf_time(page, start.tsc);
	struct pt_packet packet;
	int status;

	if (!decoder)
		errx(1, "cannot allocate a decoder");
	status = pt_pkt_sync_forward(decoder);
	while (status >= 0) {
		status = pt_pkt_next(decoder, &packet, sizeof(packet));
		if (status < 0 || packet.type != ppt_tsc)
			continue;
		/* A packet has only the TSC's low 56 bits. */
		packet.payload.tsc.tsc |= start.tsc >> 56 << 56;
		print_time("packet", perf_time(page, packet.payload.tsc.tsc) + offset);
	}
	if (status != -pte_eos)
		errx(1, "bad trace: %s", pt_errstr(pt_errcode(status)));
	pt_pkt_free_decoder(decoder);
	__atomic_store_n(&page->aux_tail, head, __ATOMIC_RELEASE);
}

int main(void)
{
	int tsc_bit = pmu_number("intel_pt", "format/", "tsc", "config:%i");
	struct perf_event_attr attr = pmu_attr("intel_pt", 1ULL << tsc_bit);
	int fd = event_open(&attr, -1);
	struct perf_event_mmap_page *page = event_map(fd, PAGE_BYTES + DATA_BYTES, 0);
	struct moment start, end;
	void *aux;

	if (!page->cap_user_time_zero)
		errx(1, "this kernel's clock gives no TSC conversion; see `softpt doctor`");
	page->aux_offset = PAGE_BYTES + DATA_BYTES;
	page->aux_size = AUX_BYTES;
	aux = event_map(fd, page->aux_size, page->aux_offset);

	start = now();
	event_ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
	usleep(50000);
	event_ioctl(fd, PERF_EVENT_IOC_DISABLE, 0);
	end = now();

	print_time("start", start.ns);
	print_packets(page, aux, start);
	print_time("end", end.ns);
	return 0;
}
