// SPDX-License-Identifier: GPL-2.0
/* Reads the program's memory for the translator, and can write down all that it is given. */
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../cost/calls.h"
#include "report.h"
#include "testbench.h"

#define CALLS_FD	(BENCH_REPORT_FD + 1)

/* Pages that were found readable, by the low bits of their numbers. */
static u64 readable[4096];
static bool recording;

void bench_record_calls(const char *path)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC, 0666);

	if (fd < 0 || dup2(fd, CALLS_FD) < 0 || close(fd))
		bench_die("cannot create the file that SOFTPT_BENCH_CALLS names");
	recording = true;
}

void bench_record(const struct call *call, const void *data)
{
	if (recording && (write(CALLS_FD, call, sizeof(*call)) != sizeof(*call) ||
			  write(CALLS_FD, data, call->size) != call->size))
		bench_die("cannot write to the file that SOFTPT_BENCH_CALLS names");
}

/* Is the page at @address mapped and readable? A bad buffer makes a system call fail. */
static bool can_read(u64 address)
{
	/* An invalid "how" is checked only after the set has been read. */
	return raw_syscall(SYS_rt_sigprocmask, -1, address, 0, sizeof(u64), 0, 0) != -EFAULT;
}

void bench_forget_pages(void)
{
	memset(readable, 0, sizeof(readable));
}

static bool is_readable(u64 page)
{
	u64 *known = &readable[page / HOST_PAGE % ARRAY_SIZE(readable)];

	if (page && *known != page && can_read(page)) {
		*known = page;
		bench_record(&(struct call){ CALL_MEMORY, HOST_PAGE, page }, (void *)page);
	}
	return page && *known == page;
}

/* The workloads have no code that changes without a system call. */
static size_t read_code(struct host *host, u64 ip, u8 *bytes, size_t size,
			struct spt_origin *origin)
{
	u64 page = ip & -HOST_PAGE;

	if (!is_readable(page))
		return 0;
	if (ip + size > page + HOST_PAGE && !is_readable(page + HOST_PAGE))
		size = page + HOST_PAGE - ip;
	memcpy(bytes, (void *)ip, size);
	origin->segment = 1;
	return size;
}

static u64 peek(struct host *host, u64 address)
{
	if (address % sizeof(u64) || !is_readable(address & -HOST_PAGE))
		return 0;
	bench_record(&(struct call){ CALL_MEMORY, sizeof(u64), address }, (void *)address);
	return *(const u64 *)address;
}

const struct host_ops bench_ops = { read_code, peek };
