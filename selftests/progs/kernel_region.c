// SPDX-License-Identifier: GPL-2.0
/* Has libsoftpt trace two system calls, and looks for the kernel in the packets. */
#include <err.h>
#include <errno.h>
#include <intel-pt.h>
#include <softpt/softpt.h>
#include <stdbool.h>
#include <sys/syscall.h>
#include <unistd.h>

#define EXPECT(condition) do { if (!(condition)) errx(1, "not so: %s", #condition); } while (0)

/* Only an address in full can be the first of the kernel's after one of user mode. */
static bool enters_kernel(const struct pt_packet *packet)
{
	const struct pt_packet_ip *ip = &packet->payload.ip;

	return packet->type == ppt_tip_pge && ((ip->ipc == pt_ipc_sext_48 && ip->ip >> 47) ||
					       (ip->ipc == pt_ipc_full && ip->ip >> 63));
}

static bool traces_kernel(struct softpt_trace_opts opts, long call)
{
	struct pt_packet_decoder *decoder;
	struct softpt_trace *trace;
	struct pt_config config;
	struct pt_packet packet;
	bool found = false;
	size_t size;

	pt_config_init(&config);
	opts.size = sizeof(opts);
	EXPECT(!softpt_trace_open(&opts, &trace) && !softpt_trace_start(trace));
	syscall(call);
	EXPECT(!softpt_trace_stop(trace, (const uint8_t **)&config.begin, &size));

	config.end = config.begin + size;
	decoder = pt_pkt_alloc_decoder(&config);
	EXPECT(decoder && !pt_pkt_sync_forward(decoder));
	while (pt_pkt_next(decoder, &packet, sizeof(packet)) > 0)
		found |= enters_kernel(&packet);
	pt_pkt_free_decoder(decoder);
	softpt_trace_close(trace);
	return found;
}

int main(void)
{
	struct softpt_syscalls set = { .mask[SYS_getppid / 64] = 1ULL << SYS_getppid % 64 };
	struct softpt_trace_opts none = {}, all = { .flags = SOFTPT_TRACE_KERNEL }, some = all;
	struct softpt_trace_opts bad = { .size = sizeof(bad), .syscalls = &set };
	struct softpt_trace *trace;

	some.syscalls = &set;
	EXPECT(!traces_kernel(none, SYS_getuid));
	EXPECT(traces_kernel(all, SYS_getuid));
	EXPECT(traces_kernel(some, SYS_getppid));
	EXPECT(!traces_kernel(some, SYS_getuid));

	EXPECT(softpt_trace_open(&bad, &trace) == -EINVAL);
	bad.flags = SOFTPT_TRACE_KERNEL << 1;
	EXPECT(softpt_trace_open(&bad, &trace) == -EINVAL);
	bad.flags = SOFTPT_TRACE_KERNEL;
	EXPECT(!setuid(65534) && softpt_trace_open(&bad, &trace) == -EACCES);
	return 0;
}
