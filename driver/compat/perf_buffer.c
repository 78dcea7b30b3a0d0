// SPDX-License-Identifier: GPL-2.0
/*
 * Mirrors the start of struct perf_buffer, and finds its end. A module cannot make a real ring,
 * so at load it builds a fake one with the expected layout, and checks that perf uses it that way.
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
#define TEST_PERIOD	0x736f66747074ULL

/*
 * A stand-in for struct perf_buffer, with the pages that it points to. Any word of @ring that perf
 * might take for a pointer points at @dummy, so a wrong guess at the layout corrupts nothing.
 */
struct fake_ring {
	void *ring[RING_WORDS];
	u64 data[2][RING_WORDS];
	struct perf_event_mmap_page control;
	struct perf_event_mmap_page dummy;
};

static unsigned char ring_skew;
module_param(ring_skew, byte, 0);
MODULE_PARM_DESC(ring_skew, "For tests: look for the parts of perf's ring this many words late");

/* The offset of struct spt_ring_tail in words; 0 if it was not found. */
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

static void fill_with_dummies(struct fake_ring *fake, unsigned int word)
{
	while (word < RING_WORDS)
		fake->ring[word++] = &fake->dummy;
}

/*
 * The offset of user_page depends on the kernel's version and config. Point one word after another
 * at the control page, until perf_event_update_userpage() bumps its seqcount. That function reads
 * no other field of the ring.
 */
static unsigned int find_tail(struct perf_event *event, struct fake_ring *fake)
{
	unsigned int word;

	fill_with_dummies(fake, 0);
	for (word = ring_skew; word < RING_WORDS / 2; word++) {
		fake->ring[word] = &fake->control;
		perf_event_update_userpage(event);
		if (fake->control.lock)
			return word;
	}
	return 0;
}

/*
 * Has perf write a sample that starts in the ring's last word. If its period wraps to the first
 * word, we have nr_pages and data_pages[] right; if the wakeup sets EPOLLIN, poll too.
 */
static void try_a_sample(struct perf_event *event, struct fake_ring *fake)
{
	struct spt_ring_head *head = head_of(fake->ring);
	struct spt_ring_tail *tail = tail_of(fake->ring);
	struct perf_sample_data data;

	memset(fake->ring, 0, sizeof(fake->ring));
	fill_with_dummies(fake, tail_word);
	tail->user_page = &fake->control;
	tail->data_pages[0] = fake->data[0];
	tail->data_pages[1] = fake->data[1];
	head->nr_pages = ARRAY_SIZE(fake->data);
	head->watermark = 1;
	fake->control.data_tail = sizeof(fake->data) - sizeof(u64);
	local_set(&head->head, fake->control.data_tail);

	perf_sample_data_init(&data, 0, TEST_PERIOD);
	event->overflow_handler(event, &data, task_pt_regs(current));
	can_copy = fake->data[1][RING_WORDS - 1] && fake->data[0][0] == TEST_PERIOD;
	can_wake = can_copy && atomic_read(&head->poll) & (__force int)EPOLLIN;
}

/*
 * At module init, finds out which of the functions below work on this kernel, and logs the
 * features that are lost. Returns an error only if the check itself could not be made.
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
	struct fake_ring *fake;

	fake = kvzalloc(sizeof(*fake), GFP_KERNEL);
	if (!fake)
		return -ENOMEM;
	event = perf_event_create_kernel_counter(&attr, cpumask_first(cpu_online_mask), NULL, NULL,
						 NULL);
	if (IS_ERR(event)) {
		kvfree(fake);
		return PTR_ERR(event);
	}

	/* The sample queues an irq_work, whose ring_buffer_wakeup() must find no ring. */
	local_irq_disable();
	WRITE_ONCE(event->rb, (struct perf_buffer *)fake->ring);
	tail_word = find_tail(event, fake);
	if (tail_word >= ring_skew + sizeof(struct spt_ring_head) / sizeof(void *))
		try_a_sample(event, fake);
	WRITE_ONCE(event->rb, NULL);
	local_irq_enable();
	perf_event_release_kernel(event);
	kvfree(fake);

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

/*
 * perf_output_wakeup(), to wake the reader before the watermark. Call it between
 * perf_aux_output_begin() and perf_aux_output_end(), with interrupts off.
 */
void spt_compat_aux_wake(struct perf_output_handle *handle)
{
	if (!can_wake)
		return;
	atomic_set(&head_of(handle->rb)->poll, (__force int)EPOLLIN);
	handle->event->pending_wakeup = 1;
	irq_work_queue(&handle->event->pending_irq);
}

/*
 * Moves @handle to the data ring's next page, as perf_output_copy() does. Call it only if
 * spt_compat_ring_can_copy().
 */
void spt_compat_output_next_page(struct perf_output_handle *handle)
{
	handle->page = (handle->page + 1) & (head_of(handle->rb)->nr_pages - 1);
	handle->addr = tail_of(handle->rb)->data_pages[handle->page];
	handle->size = PAGE_SIZE;
}

/*
 * The control page, which the reader can write; NULL if @ring is NULL or its layout is unknown.
 * Interrupts must have been off since @ring was read, so that RCU keeps it alive.
 */
const struct perf_event_mmap_page *spt_compat_user_page(const struct perf_buffer *ring)
{
	return ring && tail_word ? tail_of(ring)->user_page : NULL;
}
