/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Everything that depends on the kernel's version or configuration, and the
 * private parts of the kernel that we have to mirror. In the kernel's own tree
 * this file would not exist.
 */
#ifndef SOFTPT_COMPAT_H
#define SOFTPT_COMPAT_H

#include <linux/version.h>

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 1, 0)
#error "softpt needs Linux 6.1 or later"
#endif
#ifndef CONFIG_X86_64
#error "softpt needs an x86-64 kernel"
#endif
#ifndef CONFIG_PERF_EVENTS
#error "softpt needs a kernel with CONFIG_PERF_EVENTS"
#endif
#ifndef CONFIG_EVENT_TRACING
#error "softpt needs a kernel with CONFIG_EVENT_TRACING, which CONFIG_FTRACE's tracers select"
#endif
#if !defined(CONFIG_USER_RETURN_NOTIFIER) || !defined(CONFIG_MMU_NOTIFIER)
#error "softpt needs CONFIG_USER_RETURN_NOTIFIER and CONFIG_MMU_NOTIFIER: set CONFIG_KVM to y or m"
#endif
#ifdef CONFIG_PREEMPT_RT
#error "softpt allocates with interrupts off, so it needs a kernel without CONFIG_PREEMPT_RT"
#endif

#include <linux/anon_inodes.h>
#include <linux/file.h>
#include <linux/log2.h>
#include <linux/mm.h>
#include <linux/perf_event.h>
#include <linux/poll.h>
#include <linux/sched/coredump.h>
#include <linux/shmem_fs.h>
#include <asm/msr.h>
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 16, 0)
#include <asm/cpuid/api.h>
#endif

/* Memory */

static inline void spt_vma_change_flags(struct vm_area_struct *vma, vm_flags_t set,
					vm_flags_t clear)
{
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 3, 0)
	vm_flags_mod(vma, set, clear);
#else
	vma->vm_flags = (vma->vm_flags | set) & ~clear;
#endif
}

static inline struct file *spt_empty_shmem_file(const char *name)
{
#ifdef mk_vma_flags	/* 7.0 */
	return shmem_file_setup(name, 0, mk_vma_flags(VMA_NORESERVE_BIT));
#else
	return shmem_file_setup(name, 0, VM_NORESERVE);
#endif
}

#ifdef SUID_DUMP_USER
static inline bool spt_is_dumpable(void)
{
	return get_dumpable(current->mm) == SUID_DUMP_USER;
}

/* The user namespace in which the current program was executed. */
static inline const struct user_namespace *spt_memory_user_ns(void)
{
	return current->mm->user_ns;
}
#else
/* In 7.2 both have left the mm for a structure that only current's own exec replaces. */
#include <linux/sched/exec_state.h>

static inline bool spt_is_dumpable(void)
{
	return READ_ONCE(rcu_dereference_raw(current->exec_state)->dumpable) == TASK_DUMPABLE_OWNER;
}

static inline const struct user_namespace *spt_memory_user_ns(void)
{
	return rcu_dereference_raw(current->exec_state)->user_ns;
}
#endif

static inline bool spt_has_shadow_stack(void)
{
#ifdef CONFIG_X86_USER_SHADOW_STACK
	return current->thread.features;
#else
	return false;
#endif
}

static inline u64 spt_read_msr(u32 msr)
{
	u64 value;

#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 16, 0)
	rdmsrq(msr, value);
#else
	rdmsrl(msr, value);
#endif
	return value;
}

/* Uprobes */

static inline bool spt_has_uprobes(void)
{
#ifndef CONFIG_UPROBES
	return false;
#elif defined(NUM_MM_FLAG_BITS)	/* 6.18 */
	return current->mm && mm_flags_test(MMF_HAS_UPROBES, current->mm);
#else
	return current->mm && test_bit(MMF_HAS_UPROBES, &current->mm->flags);
#endif
}

/* Is the thread stepping a probed instruction, out of line? */
static inline bool spt_in_uprobe_step(void)
{
#ifdef CONFIG_UPROBES
	return current->utask && current->utask->active_uprobe;
#else
	return false;
#endif
}

/*
 * Task work. Mainline does not export task_work_add(), so these follow the rules
 * of its list: anybody pushes with cmpxchg, and removal needs pi_lock as well.
 */

/* @work runs in current, which is not exiting, once TIF_NOTIFY_RESUME is seen. */
static inline void spt_task_work_add(struct callback_head *work)
{
	work->next = READ_ONCE(current->task_works);
	while (!try_cmpxchg(&current->task_works, &work->next, work))
		;
}

static inline bool spt_task_work_is_alone(const struct callback_head *work)
{
	return READ_ONCE(current->task_works) == work && !READ_ONCE(work->next);
}

/* Returns false if @task has already taken @work off its list, to run it. */
static inline bool spt_task_work_cancel(struct task_struct *task, struct callback_head *work)
{
	struct callback_head **link = &task->task_works, *found;
	unsigned long flags;

	raw_spin_lock_irqsave(&task->pi_lock, flags);
	while ((found = READ_ONCE(*link))) {
		if (found != work)
			link = &found->next;
		else if (cmpxchg(link, work, work->next) == work)
			break;
	}
	raw_spin_unlock_irqrestore(&task->pi_lock, flags);
	return found;
}

/* The last fput() of a file queues task work: see that it lands where ours would. */
static inline int spt_task_work_check(void)
{
	static const struct file_operations no_operations;
	struct callback_head *before = READ_ONCE(current->task_works), *head;
	struct file *file;

	file = anon_inode_getfile("softpt", &no_operations, NULL, O_RDONLY);
	if (IS_ERR(file))
		return PTR_ERR(file);
	/* The file outlives this module if loading fails. */
	file->f_op = &simple_dir_operations;
	fput(file);

	head = READ_ONCE(current->task_works);
	if ((unsigned long)head - (unsigned long)file >= sizeof(*file) || head->next != before)
		return -EOPNOTSUPP;
	return 0;
}

/* perf */

#ifdef PERF_PMU_CAP_AUX_PAUSE
#define SPT_PMU_CAP_AUX_PAUSE		PERF_PMU_CAP_AUX_PAUSE
#define SPT_EF_PAUSE_OR_RESUME		(PERF_EF_PAUSE | PERF_EF_RESUME)
#else
#define SPT_PMU_CAP_AUX_PAUSE		0
#define SPT_EF_PAUSE_OR_RESUME		0
#endif

static inline bool spt_aux_paused(const struct perf_event *event)
{
#ifdef PERF_PMU_CAP_AUX_PAUSE
	return READ_ONCE(event->hw.aux_paused);
#else
	return false;
#endif
}

/*
 * The core means to disable an event whose AUX buffer is full, for its reader to
 * enable again. Up to 6.16 it does so late or never, depending on the CPU's number,
 * which can undo the reader's ioctl. We resume on our own, so withdraw the request.
 */
static inline void spt_aux_stay_enabled(struct perf_event *event)
{
	event->pending_disable = 0;
}

/*
 * From 6.12, enabling an event reschedules only its own PMU, so a member of a group of
 * mixed software PMUs stays off until the next context switch. A hardware PMU takes its
 * whole group with it. Up to 6.1 there can be only one of those.
 */
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 12, 0)
#define SPT_COUNT_CONTEXT	perf_hw_context
#else
#define SPT_COUNT_CONTEXT	perf_sw_context
#endif

/* From 6.3 until a fix in 6.13, a tracepoint's raw data takes room in samples that omit it. */
static inline void spt_sample_drop_unwanted_raw(const struct perf_event *event,
						struct perf_sample_data *data)
{
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 3, 0)
	if (data->sample_flags & ~event->attr.sample_type & PERF_SAMPLE_RAW) {
		data->dyn_size -= data->raw->size + sizeof(u32);
		data->sample_flags &= ~PERF_SAMPLE_RAW;
	}
#endif
}

/* From 6.2, a context has a part for each PMU. Does another event refer to that of @event? */
static inline bool spt_pmu_context_is_shared(const struct perf_event *event)
{
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 2, 0)
	return event->ctx && event->pmu_ctx && atomic_read(&event->pmu_ctx->refcount) > 1;
#else
	return false;
#endif
}

static inline bool spt_same_pmu_context(const struct perf_event *a, const struct perf_event *b)
{
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 2, 0)
	return a->pmu_ctx == b->pmu_ctx;
#else
	return false;
#endif
}

/*
 * Up to 6.1, a task's context points at the PMU of its first event until the task exits,
 * which may be after we are unloaded. So have a built-in PMU open the context.
 */
static inline int spt_prepare_context(struct task_struct *task)
{
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 2, 0)
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attr),
		.config = PERF_COUNT_SW_TASK_CLOCK,
		.disabled = 1,
	};
	struct perf_event *first;

	if (rcu_access_pointer(task->perf_event_ctxp[perf_sw_context]))
		return 0;
	first = perf_event_create_kernel_counter(&attr, -1, task, NULL, NULL);
	if (IS_ERR(first))
		return PTR_ERR(first);
	perf_event_release_kernel(first);
#endif
	return 0;
}

/* The start of struct perf_buffer, from kernel/events/internal.h. */
struct spt_perf_buffer {
	refcount_t refcount;
	struct rcu_head rcu_head;
	int nr_pages;
	int overwrite;
	int paused;
	atomic_t poll;
};

/* The most words that can come before the array of pages at its end. */
#define SPT_PERF_BUFFER_WORDS	256

static inline struct spt_perf_buffer *spt_perf_buffer(const struct perf_output_handle *handle)
{
	struct spt_perf_buffer *rb = (struct spt_perf_buffer *)handle->rb;

	if ((rb->nr_pages && !is_power_of_2(rb->nr_pages)) || (rb->overwrite | rb->paused) & ~1 ||
	    atomic_read(&rb->poll) & ~(__force int)(EPOLLIN | EPOLLRDNORM))
		return NULL;
	return rb;
}

/* Wake the reader of an AUX buffer although its watermark has not been reached. */
static inline void spt_aux_wake(struct perf_output_handle *handle)
{
	struct spt_perf_buffer *rb = spt_perf_buffer(handle);

	if (!rb)
		return;
	atomic_set(&rb->poll, (__force int)EPOLLIN);
	handle->event->pending_wakeup = 1;
	irq_work_queue(&handle->event->pending_irq);
}

/* @handle has just filled a page of the data ring: move it on, as perf_output_copy() does. */
static inline bool spt_output_next_page(struct perf_output_handle *handle)
{
	struct spt_perf_buffer *rb = spt_perf_buffer(handle);
	void **pages = (void **)handle->rb;

	if (!rb || handle->page >= rb->nr_pages)
		return false;

	/* The array starts where it has the page that we are on, so we never read past it. */
	while (pages[handle->page] != handle->addr - PAGE_SIZE)
		if (++pages == (void **)rb + SPT_PERF_BUFFER_WORDS)
			return false;

	handle->page = (handle->page + 1) & (rb->nr_pages - 1);
	handle->addr = pages[handle->page];
	handle->size = PAGE_SIZE;
	return true;
}

#endif /* SOFTPT_COMPAT_H */
