// SPDX-License-Identifier: GPL-2.0
/*
 * Mirrors the start of struct perf_buffer, and finds its end. A module cannot make a real ring,
 * so at load it lays out one as it believes them to be, and sees whether the core agrees.
 */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>
#include <linux/poll.h>
#include <linux/sched/task_stack.h>
#include <linux/slab.h>

#include "perf_buffer.h"

struct spt_ring_head {
	refcount_t refcount;
	struct rcu_head rcu_head;
	int nr_pages;
	int overwrite;
	int paused;
	atomic_t poll;
	local_t head;
	unsigned int nest;
	local_t events;
	local_t wakeup;
	local_t lost;
	long watermark;
};

struct spt_ring_tail {
	struct perf_event_mmap_page *user_page;
	void *data_pages[];
};

#define RING_WORDS	(PAGE_SIZE / sizeof(void *))
#define TRIAL_PERIOD	0x736f66747074ULL

/* Whatever pointer the core takes from @ring's tail leads into this structure. */
struct trial {
	void *ring[RING_WORDS];
	u64 data[2][RING_WORDS];
	struct perf_event_mmap_page control;
	struct perf_event_mmap_page decoy;
};

static unsigned char ring_skew;
module_param(ring_skew, byte, 0);
MODULE_PARM_DESC(ring_skew, "For tests: look for the parts of perf's ring this many words late");

/* The word at which the tail starts; 0 if it was not found. */
static unsigned int tail_word __ro_after_init;
static bool can_wake __ro_after_init;
static bool can_copy __ro_after_init;

static struct spt_ring_head *head_of(const void *ring)
{
	return (void *)((void **)ring + ring_skew);
}

static struct spt_ring_tail *tail_of(const void *ring)
{
	return (void *)((void **)ring + tail_word);
}

static void fill_with_decoys(struct trial *trial, unsigned int word)
{
	while (word < RING_WORDS)
		trial->ring[word++] = &trial->decoy;
}

/* perf_event_update_userpage() reads no other field than user_page. */
static unsigned int find_tail(struct perf_event *event, struct trial *trial)
{
	unsigned int word;

	fill_with_decoys(trial, 0);
	for (word = ring_skew; word < RING_WORDS / 2; word++) {
		trial->ring[word] = &trial->control;
		perf_event_update_userpage(event);
		if (trial->control.lock)
			return word;
	}
	return 0;
}

/* The sample starts in the ring's last word, so its period wraps to the first. */
static void try_a_sample(struct perf_event *event, struct trial *trial)
{
	struct spt_ring_head *head = head_of(trial->ring);
	struct spt_ring_tail *tail = tail_of(trial->ring);
	struct perf_sample_data data;

	memset(trial->ring, 0, sizeof(trial->ring));
	fill_with_decoys(trial, tail_word);
	tail->user_page = &trial->control;
	tail->data_pages[0] = trial->data[0];
	tail->data_pages[1] = trial->data[1];
	head->nr_pages = ARRAY_SIZE(trial->data);
	head->watermark = 1;
	trial->control.data_tail = sizeof(trial->data) - sizeof(u64);
	local_set(&head->head, trial->control.data_tail);

	perf_sample_data_init(&data, 0, TRIAL_PERIOD);
	event->overflow_handler(event, &data, task_pt_regs(current));
	can_copy = trial->data[1][RING_WORDS - 1] && trial->data[0][0] == TRIAL_PERIOD;
	can_wake = can_copy && atomic_read(&head->poll) & (__force int)EPOLLIN;
}

/**
 * spt_compat_ring_check() - learn which of the functions below can be used, and say if not all
 *
 * Context: Module init.
 * Return: 0, also if none can; or the errno of a check that could not be made.
 */
int spt_compat_ring_check(void)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attr),
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_type = PERF_SAMPLE_PERIOD,
		.disabled = 1,
	};
	struct perf_event *event;
	struct trial *trial;

	trial = kvzalloc(sizeof(*trial), GFP_KERNEL);
	if (!trial)
		return -ENOMEM;
	event = perf_event_create_kernel_counter(&attr, cpumask_first(cpu_online_mask), NULL, NULL,
						 NULL);
	if (IS_ERR(event)) {
		kvfree(trial);
		return PTR_ERR(event);
	}

	/* The sample queues an irq_work, whose ring_buffer_wakeup() must find no ring. */
	local_irq_disable();
	WRITE_ONCE(event->rb, (struct perf_buffer *)trial->ring);
	tail_word = find_tail(event, trial);
	if (tail_word >= ring_skew + sizeof(struct spt_ring_head) / sizeof(void *))
		try_a_sample(event, trial);
	WRITE_ONCE(event->rb, NULL);
	local_irq_enable();
	perf_event_release_kernel(event);
	kvfree(trial);

	if (!tail_word)
		pr_warn("this kernel's perf ring is unknown, so aux_head cannot be set back to 0\n");
	if (!can_copy)
		pr_warn("this kernel's perf ring is unknown, so aux_sample_size is refused\n");
	if (!can_wake)
		pr_warn("this kernel's perf ring is unknown, so lossless is refused\n");
	return 0;
}

bool spt_compat_ring_can_wake(void)
{
	return can_wake;
}

bool spt_compat_ring_can_copy(void)
{
	return can_copy;
}

/**
 * spt_compat_aux_wake() - perf_output_wakeup(), although the watermark is not reached
 * @handle: between perf_aux_output_begin() and perf_aux_output_end()
 *
 * Context: Interrupts off. Does nothing unless spt_compat_ring_can_wake().
 */
void spt_compat_aux_wake(struct perf_output_handle *handle)
{
	if (!can_wake)
		return;
	atomic_set(&head_of(handle->rb)->poll, (__force int)EPOLLIN);
	handle->event->pending_wakeup = 1;
	irq_work_queue(&handle->event->pending_irq);
}

/**
 * spt_compat_output_next_page() - move on to the next page, as perf_output_copy() does
 * @handle: has just filled a page of the data ring
 *
 * Context: Any, inside perf_output_sample(), if spt_compat_ring_can_copy().
 */
void spt_compat_output_next_page(struct perf_output_handle *handle)
{
	handle->page = (handle->page + 1) & (head_of(handle->rb)->nr_pages - 1);
	handle->addr = tail_of(handle->rb)->data_pages[handle->page];
	handle->size = PAGE_SIZE;
}

/**
 * spt_compat_user_page() - find the control page that the reader has mapped
 * @ring: an event's, or NULL
 *
 * Context: Interrupts off since @ring was read, so that RCU keeps it.
 * Return: the page, which the reader can write; NULL if there is no ring, or its layout is unknown.
 */
const struct perf_event_mmap_page *spt_compat_user_page(const struct perf_buffer *ring)
{
	return ring && tail_word ? tail_of(ring)->user_page : NULL;
}
