// SPDX-License-Identifier: GPL-2.0
/* A broad mix of system calls, for when the kernel is traced. Each may fail for lack of memory. */
#include <asm/ldt.h>
#include <asm/prctl.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/membarrier.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

#include "stress.h"

static void echo_through(const int ends[2], uint64_t *rng)
{
	__u64 sent = rng_next(rng), received;

	if (write(ends[1], &sent, sizeof(sent)) == sizeof(sent) &&
	    read(ends[0], &received, sizeof(received)) == sizeof(received))
		REQUIRE(sent == received);
	close(ends[0]);
	close(ends[1]);
}

static void use_a_pipe(uint64_t *rng)
{
	int ends[2];

	if (!pipe(ends))
		echo_through(ends, rng);
}

static void use_a_filtered_socket(uint64_t *rng)
{
	struct sock_filter keep_all = BPF_STMT(BPF_RET | BPF_K, -1);
	struct sock_fprog program = { 1, &keep_all };
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, ends))
		return;
	setsockopt(ends[0], SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program));
	echo_through(ends, rng);
}

static void use_a_file(uint64_t *rng)
{
	int fd = memfd_create("stress", 0);
	struct stat status;
	char *page;

	if (fd < 0)
		return;
	if (!fallocate(fd, 0, 0, PAGE_BYTES) && !fstat(fd, &status))
		REQUIRE(status.st_size == PAGE_BYTES);
	page = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (page != MAP_FAILED) {
		/* The call faults on the page, and may sleep in the handler. */
		if (pread(fd, page, 64, 64) == 64)
			REQUIRE(!page[0]);
		mprotect(page, PAGE_BYTES, PROT_READ);
		munmap(page, PAGE_BYTES);
	}
	fsync(fd);
	close(fd);
}

static void wait_for_a_timer(uint64_t *rng)
{
	struct itimerspec soon = { .it_value.tv_nsec = 1 + rng_below(rng, 5000000) };
	int timer = timerfd_create(CLOCK_MONOTONIC, 0), poller = epoll_create1(0);
	struct epoll_event event = { .events = EPOLLIN };

	if (!timerfd_settime(timer, 0, &soon, NULL) &&
	    !epoll_ctl(poller, EPOLL_CTL_ADD, timer, &event))
		epoll_wait(poller, &event, 1, 100);
	close(timer);
	close(poller);
}

static void wait_on_a_futex(uint64_t *rng)
{
	int word = 0;

	REQUIRE(syscall(SYS_futex, &word, FUTEX_WAIT, 0, &(struct timespec) { .tv_nsec = 100000 }));
}

static void read_proc(uint64_t *rng)
{
	static const char *const files[] = {
		"/proc/self/stat", "/proc/self/maps", "/proc/loadavg", "/proc/none",
	};
	DIR *dir = opendir("/proc/self/fd");
	char text[KIB(4)];

	read_text(rng_pick(rng, files), text, sizeof(text));
	if (dir) {
		readdir(dir);
		closedir(dir);
	}
}

static void pass_bad_arguments(uint64_t *rng)
{
	REQUIRE(syscall(SYS_uname, 8) && errno == EFAULT);
	REQUIRE(syscall(1000 + rng_below(rng, 100)) && errno == ENOSYS);
}

/* These run SWAPGS and LLDT, and wait for other CPUs. */
static void change_segments(uint64_t *rng)
{
	struct user_desc segment = { .entry_number = 100, .limit = 1, .seg_32bit = 1 };

	syscall(SYS_arch_prctl, ARCH_SET_GS, PAGE_BYTES * rng_below(rng, 2));
	if (rng_one_in(rng, 50))
		syscall(SYS_modify_ldt, 1, &segment, sizeof(segment));
	syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED_SYNC_CORE, 0);
	syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED_SYNC_CORE, 0);
}

void make_varied_calls(uint64_t *rng)
{
	static void (*const calls[])(uint64_t *) = {
		use_a_pipe, use_a_filtered_socket, use_a_file, wait_for_a_timer, wait_on_a_futex,
		read_proc, pass_bad_arguments, change_segments,
	};

	rng_pick(rng, calls)(rng);
}
