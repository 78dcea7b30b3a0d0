// SPDX-License-Identifier: GPL-2.0
// tags: slow quick(translate)
/* How a program learns of its samples: poll(), signals, and REFRESH. */
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "lib/selftest.h"
#include "lib/sampler.h"
#include "lib/work.h"

#define PERIOD	10
#define ROOM	100

#ifndef TRAP_PERF
#define TRAP_PERF 6
#endif

/* The handler has no indirect branch, so it adds nothing to what is counted. */
static struct {
	int total, in, hup;
	int code, fd;	/* of the last one */
} signals;

static void on_signal(int signal, siginfo_t *info, void *context)
{
	signals.total++;
	signals.in += info->si_code == POLL_IN;
	signals.hup += info->si_code == POLL_HUP;
	signals.code = info->si_code;
	signals.fd = info->si_fd;
}

static void handle(int signal)
{
	struct sigaction action = { .sa_sigaction = on_signal, .sa_flags = SA_SIGINFO };

	MUST(sigaction(signal, &action, NULL));
}

/* With a @signal of 0, the kernel sends a plain SIGIO. */
static void ask_for_signals(int fd, int signal)
{
	handle(signal ?: SIGIO);
	MUST(fcntl(fd, F_SETOWN, getpid()));
	MUST(fcntl(fd, F_SETSIG, signal));
	MUST(fcntl(fd, F_SETFL, O_ASYNC));
}

static bool readable(int fd)
{
	struct pollfd wanted = { .fd = fd, .events = POLLIN };

	return MUST(poll(&wanted, 1, 0)) && (wanted.revents & POLLIN);
}

/* Causes @events indirect branches: the region has one of its own. */
static void cause(struct sampler *sampler, long events)
{
	region_count(sampler->fd, 0, work_indirect, events - 1);
}

FIXTURE(wakeup) {
	struct perf_event_attr attr;
	struct sampler sampler;
};

ENGINE_VARIANTS(wakeup);

FIXTURE_SETUP(wakeup)
{
	/* Two turns of three instructions before each of up to 12 samples, whose handler is cold. */
	may_step("sample", 12 * 2 * 3);
	may_step("cold", 12);
	self->attr = sampler_attr(variant->engine, INDIRECT_BRANCHES, PERIOD);
}

FIXTURE_TEARDOWN(wakeup)
{
	sampler_close(&self->sampler);
}

TEST_F(wakeup, poll_wakes_after_wakeup_events_samples)
{
	self->attr.wakeup_events = 3;
	sampler_open(&self->sampler, &self->attr, 0, -1, ROOM);
	for (int round = 0; round < 2; round++) {
		cause(&self->sampler, 3 * PERIOD - 2);
		EXPECT_FALSE(readable(self->sampler.fd));
		cause(&self->sampler, 2);
		EXPECT_TRUE(readable(self->sampler.fd));
		EXPECT_EQ(3, sampler_drain(&self->sampler));
	}
}

TEST_F(wakeup, poll_wakes_past_the_watermark)
{
	self->attr.watermark = 1;
	self->attr.wakeup_watermark = 3 * sizeof(struct sample);
	sampler_open(&self->sampler, &self->attr, 0, -1, ROOM);
	cause(&self->sampler, 3 * PERIOD);
	EXPECT_FALSE(readable(self->sampler.fd));
	cause(&self->sampler, PERIOD);
	EXPECT_TRUE(readable(self->sampler.fd));
}

TEST_F(wakeup, a_sleeping_poll_is_woken_by_another_process)
{
	struct pollfd wanted = { .events = POLLIN };
	struct child child;

	child_start(&child, work_indirect, (void *)(5 * PERIOD));
	self->attr.wakeup_events = 5;
	self->attr.disabled = 0;
	sampler_open(&self->sampler, &self->attr, child.pid, -1, ROOM);
	wanted.fd = self->sampler.fd;
	child_go(&child);

	EXPECT_EQ(1, poll(&wanted, 1, -1));
	EXPECT_EQ(POLLIN, wanted.revents);
	EXPECT_LE(5, sampler_drain(&self->sampler));
	EXPECT_EQ(0, child_finish(&child));
}

TEST_F(wakeup, o_async_sends_sigio_for_each_sample)
{
	sampler_open(&self->sampler, &self->attr, 0, -1, ROOM);
	ask_for_signals(self->sampler.fd, 0);
	cause(&self->sampler, 5 * PERIOD);
	EXPECT_EQ(5, signals.total);
	EXPECT_EQ(5, sampler_drain(&self->sampler));
}

TEST_F(wakeup, f_setsig_chooses_the_signal_and_names_the_descriptor)
{
	sampler_open(&self->sampler, &self->attr, 0, -1, ROOM);
	ask_for_signals(self->sampler.fd, SIGRTMIN);
	cause(&self->sampler, 5 * PERIOD);
	EXPECT_EQ(5, signals.in);
	EXPECT_EQ(self->sampler.fd, signals.fd);
}

TEST_F(wakeup, refresh_stops_the_counter_after_that_many_samples_and_restarts_it)
{
	sampler_open(&self->sampler, &self->attr, 0, -1, ROOM);
	ask_for_signals(self->sampler.fd, SIGRTMIN);
	for (int round = 1; round <= 3; round++) {
		MUST(ioctl(self->sampler.fd, PERF_EVENT_IOC_REFRESH, 4));
		work_indirect((void *)(20 * PERIOD));

		EXPECT_EQ(round * 3, signals.in);
		EXPECT_EQ(round, signals.hup);
		EXPECT_EQ(round * 4 * PERIOD, event_count(self->sampler.fd));
		EXPECT_EQ(4, sampler_drain(&self->sampler));
	}
}

TEST_F(wakeup, sigtrap_is_sent_for_each_sample)
{
	self->attr.sigtrap = 1;
	self->attr.remove_on_exec = 1;
	sampler_open(&self->sampler, &self->attr, 0, -1, ROOM);
	handle(SIGTRAP);
	cause(&self->sampler, 5 * PERIOD);
	EXPECT_EQ(5, signals.total);
	EXPECT_EQ(TRAP_PERF, signals.code);
}

TEST_HARNESS_MAIN
