// SPDX-License-Identifier: GPL-2.0
/*
 * Trace this thread across a sleep, and print the time of each TSC packet on
 * CLOCK_MONOTONIC, between two readings of that clock.
 */
#include <err.h>
#include <intel-pt.h>
#include <inttypes.h>
#include <softpt/softpt.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#define NS_PER_S 1000000000UL

static void check(int error)
{
	if (error)
		errx(1, "%s", softpt_strerror(error));
}

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * NS_PER_S + time.tv_nsec;
}

static void print_time(const char *what, uint64_t ns)
{
	printf("%-6s %" PRIu64 ".%09" PRIu64 "\n", what, ns / NS_PER_S, ns % NS_PER_S);
}

static void print_packets(const uint8_t *packets, size_t size, const struct softpt_clock *clock)
{
	struct pt_config config = {
		.size = sizeof(config),
		.begin = (uint8_t *)packets,
		.end = (uint8_t *)packets + size,
	};
	struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(&config);
	struct pt_packet packet;
	int status;

	if (!decoder)
		errx(1, "cannot allocate a decoder");
	status = pt_pkt_sync_forward(decoder);
	while (status >= 0) {
		status = pt_pkt_next(decoder, &packet, sizeof(packet));
		if (status >= 0 && packet.type == ppt_tsc)
			print_time("packet", softpt_clock_ns(clock, packet.payload.tsc.tsc));
	}
	if (status != -pte_eos)
		errx(1, "bad trace: %s", pt_errstr(pt_errcode(status)));
	pt_pkt_free_decoder(decoder);
}

int main(void)
{
	struct softpt_trace *trace;
	struct softpt_clock *clock;
	const uint8_t *packets;
	uint64_t start, end;
	size_t size;

	check(softpt_trace_open(NULL, &trace));
	check(softpt_clock_open(CLOCK_MONOTONIC, &clock));

	start = now();
	check(softpt_trace_start(trace));
	usleep(50000);
	check(softpt_trace_stop(trace, &packets, &size));
	end = now();

	print_time("start", start);
	print_packets(packets, size, clock);
	print_time("end", end);
	softpt_clock_close(clock);
	softpt_trace_close(trace);
	return 0;
}
