/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Everything that depends on what the kernel has, or on its configuration; features.mk
 * defines SPT_HAVE_*. Each other file in this folder mirrors a private part of the kernel.
 * In the kernel's own tree the folder would not exist.
 */
#ifndef SOFTPT_COMPAT_VERSION_H
#define SOFTPT_COMPAT_VERSION_H

#include <linux/version.h>

/*
 * dkms.conf skips the same kernels. The one test of a version is for what no header shows: the
 * memory manager's and perf's rules, which have not been checked for anything older.
 */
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
#ifndef CONFIG_FSNOTIFY
#error "softpt needs CONFIG_FSNOTIFY: set CONFIG_INOTIFY_USER"
#endif
#ifdef CONFIG_PREEMPT_RT
#error "softpt allocates with interrupts off, so it needs a kernel without CONFIG_PREEMPT_RT"
#endif

#include <linux/cgroup.h>
#include <linux/list_lru.h>
#include <linux/mm.h>
#include <linux/perf_event.h>
#include <linux/sched/coredump.h>
#include <linux/security.h>
#include <linux/shmem_fs.h>
#include <linux/shrinker.h>
#include <linux/slab.h>
#include <linux/swap.h>
#include <linux/trace_recursion.h>
#include <asm/msr.h>
#include <asm/sync_core.h>
#ifdef SPT_HAVE_CPUID_API
#include <asm/cpuid/api.h>
#endif

/* Memory */

/* Needs mmap_lock for writing. Where there are per-VMA locks, this write-locks @vma too. */
static inline void spt_vma_change_flags(struct vm_area_struct *vma, vm_flags_t set,
					vm_flags_t clear)
{
#ifdef SPT_HAVE_VM_FLAGS_MOD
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

/* On overlayfs, the inode that was opened by name, where file_inode() is that of a layer. */
static inline const struct inode *spt_file_user_inode(struct file *file)
{
#ifdef SPT_HAVE_FILE_USER_PATH
	return d_inode(file_user_path(file)->dentry);
#else
	return d_inode(file->f_path.dentry);
#endif
}

/* A reference to the page at @address, or NULL. Needs mmap_lock. */
static inline struct page *spt_get_user_page(unsigned long address, unsigned int gup_flags)
{
	struct page *page;

#ifdef SPT_HAVE_GUP_VMAS
	return get_user_pages(address, 1, gup_flags, &page, NULL) == 1 ? page : NULL;
#else
	return get_user_pages(address, 1, gup_flags, &page) == 1 ? page : NULL;
#endif
}

/* For a fault handler that returns VM_FAULT_RETRY. Before 6.6, a file's runs under mmap_lock. */
static inline void spt_release_fault_lock(struct vm_fault *vmf)
{
#ifdef SPT_HAVE_RELEASE_FAULT_LOCK
	release_fault_lock(vmf);
#else
	mmap_read_unlock(vmf->vma->vm_mm);
#endif
}

/* Identifies the current process's memory cgroup. It has no reference, so only compare it. */
static inline const void *spt_current_memcg(void)
{
	const void *css = NULL;

#ifdef CONFIG_MEMCG
	/* This runs after each system call, and unlike rcu_read_lock() it is inline. */
	rcu_read_lock_sched();
	css = task_css_check(current->group_leader, memory_cgrp_id, true);
	rcu_read_unlock_sched();
#endif
	return css;
}

/* Shrinkers */

#define SPT_SHRINKER_FLAGS	(SHRINKER_NUMA_AWARE | SHRINKER_MEMCG_AWARE)

/* Register a shrinker with the callbacks, batch and seeks of @model, and set up its @lru. */
static inline struct shrinker *spt_shrinker_create(struct shrinker *model, struct list_lru *lru)
{
#ifdef SPT_HAVE_SHRINKER_ALLOC
	struct shrinker *shrinker = shrinker_alloc(SPT_SHRINKER_FLAGS, KBUILD_MODNAME);

	if (!shrinker)
		return NULL;
	if (list_lru_init_memcg(lru, shrinker)) {
		shrinker_free(shrinker);
		return NULL;
	}
	shrinker->count_objects = model->count_objects;
	shrinker->scan_objects = model->scan_objects;
	shrinker->batch = model->batch;
	shrinker->seeks = model->seeks;
	shrinker_register(shrinker);
	return shrinker;
#else
	/* prealloc_shrinker() is not exported, so the callbacks can run before @lru is ready. */
	model->flags = SPT_SHRINKER_FLAGS;
	if (register_shrinker(model, KBUILD_MODNAME))
		return NULL;
	if (list_lru_init_memcg(lru, model)) {
		unregister_shrinker(model);
		return NULL;
	}
	return model;
#endif
}

static inline void spt_shrinker_destroy(struct shrinker *shrinker)
{
#ifdef SPT_HAVE_SHRINKER_ALLOC
	shrinker_free(shrinker);
#else
	unregister_shrinker(shrinker);
#endif
}

static inline void spt_account_reclaimed_pages(unsigned long pages)
{
#ifdef SPT_HAVE_ACCOUNT_RECLAIMED
	mm_account_reclaimed_pages(pages);
#else
	if (current->reclaim_state)
		current->reclaim_state->reclaimed_slab += pages;
#endif
}

#ifndef SPT_HAVE_LIST_LRU_ADD_OBJ
#define list_lru_add_obj	list_lru_add
#define list_lru_del_obj	list_lru_del
#endif

/* The parameters of a list_lru_walk_cb between its first and its last. */
#ifdef SPT_HAVE_LRU_WALK_LOCK
#define SPT_LRU_WALK_PARAMS	struct list_lru_one *list, spinlock_t *lock
#else
#define SPT_LRU_WALK_PARAMS	struct list_lru_one *list
#endif

/* Threads */

#ifdef SUID_DUMP_USER
static inline bool spt_is_dumpable(void)
{
	return get_dumpable(current->mm) == SUID_DUMP_USER;
}

/* Of the current thread's address space, also while exit_mm() or exec ends it. */
static inline bool spt_mm_is_dumpable(struct mm_struct *mm)
{
	return get_dumpable(mm) == SUID_DUMP_USER;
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

static inline bool spt_mm_is_dumpable(struct mm_struct *mm)
{
	return (mm == current->mm || current->flags & PF_EXITING) && spt_is_dumpable();
}

static inline const struct user_namespace *spt_memory_user_ns(void)
{
	return rcu_dereference_raw(current->exec_state)->user_ns;
}
#endif

/* A thread's LSM label, to be compared with memcmp(). */
struct spt_security_label {
#ifdef SPT_HAVE_GETLSMPROP
	struct lsm_prop id;
#elif defined(SPT_HAVE_LSMBLOB)
	struct lsmblob id;
#else
	u32 id;
#endif
};

static inline void spt_get_security_label(struct spt_security_label *label)
{
#ifdef SPT_HAVE_GETLSMPROP
	security_current_getlsmprop_subj(&label->id);
#elif defined(SPT_HAVE_GETLSMBLOB)
	security_current_getlsmblob_subj(&label->id);
#else
	security_current_getsecid_subj(&label->id);
#endif
}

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

#ifdef SPT_HAVE_RDMSRQ
	rdmsrq(msr, value);
#else
	rdmsrl(msr, value);
#endif
	return value;
}

static inline void spt_write_msr(u32 msr, u64 value)
{
#ifdef SPT_HAVE_RDMSRQ
	wrmsrq(msr, value);
#else
	wrmsrl(msr, value);
#endif
}

/*
 * futex_fixup_robust_unlock() compares an interrupted thread's IP with ranges of the vDSO,
 * before task work can make it native. How many of the @size bytes at @ip come before those?
 */
static inline size_t spt_bytes_before_futex_unlock(unsigned long ip, size_t size)
{
#ifdef CONFIG_FUTEX_ROBUST_UNLOCK
	const struct futex_unlock_cs_range *range = current->mm->futex.unlock.cs_ranges;
	unsigned int i;

	for (i = 0; i < FUTEX_ROBUST_MAX_CS_RANGES; i++, range++) {
		if (ip - range->start_ip < range->len)
			return 0;
		if (range->len && range->start_ip - ip < size)
			size = range->start_ip - ip;
	}
#endif
	return size;
}

/*
 * After a system call or an exec, FRED's ERETU would raise the single-step trap before the
 * first instruction has run. See prevent_single_step_upon_eretu().
 */
static inline void spt_trap_after_next_insn(struct pt_regs *regs)
{
#ifdef CONFIG_X86_FRED
	if (cpu_feature_enabled(X86_FEATURE_FRED))
		regs->fred_ss.swevent = 0;
#endif
}

/* Code that was written through another mapping needs a serializing return. IRET is one. */
static inline void spt_serialize_before_user_mode(void)
{
#ifdef CONFIG_X86_FRED
	if (cpu_feature_enabled(X86_FEATURE_FRED))
		sync_core();
#endif
}

static inline bool spt_has_fred(void)
{
#ifdef CONFIG_X86_FRED
	return cpu_feature_enabled(X86_FEATURE_FRED);
#else
	return false;
#endif
}

/*
 * If the function tracer logged each debug trap, a stepped rb_reserve_next_event() would always
 * find its page full, and warn. With these bits set, trace_test_and_set_recursion() refuses
 * whatever the current thread runs in NMI context, and nothing of the thread's own.
 */
static inline void spt_hide_traps_from_ftrace(bool hide)
{
#ifdef CONFIG_FUNCTION_TRACER
	/* Not TRACE_FTRACE_NMI_BIT: those names are in another order than the contexts. */
	const unsigned long bits = (BIT(TRACE_CTX_NMI) | BIT(TRACE_CTX_TRANSITION))
				   << TRACE_FTRACE_START;

	if (hide)
		current->trace_recursion |= bits;
	else
		current->trace_recursion &= ~bits;
#endif
}

/* Older kernels pass hrtimer_expire_entry its time by address, and kCFI compares prototypes. */
#define SPT_HRTIMER_TIME_TYPE								\
	typeof(__builtin_choose_expr(__same_type(&trace_hrtimer_expire_entry,		\
						 (void (*)(struct hrtimer *, ktime_t))NULL), \
				     (ktime_t)0, (ktime_t *)NULL))

/* Since 6.19, rseq has a thread flag of its own, and is not part of resume_user_mode_work(). */
#ifdef TIF_RSEQ
#define SPT_RSEQ_BYPASSES_TASK_WORK	IS_ENABLED(CONFIG_SMP)
#else
#define SPT_RSEQ_BYPASSES_TASK_WORK	0
#endif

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
 * perf_aux_output_end() means to disable an event whose buffer is full, for its reader
 * to enable again. Up to 6.16 it does so late or never, depending on the CPU's number,
 * which can undo the reader's ioctl. We resume on our own, so withdraw the request.
 */
static inline void spt_aux_stay_enabled(struct perf_event *event)
{
	event->pending_disable = 0;
}

/*
 * From 6.12, ctx_resched() reschedules only an enabled event's PMU, so a member of a group of
 * mixed software PMUs stays off until the next context switch. A hardware PMU's whole
 * group is rescheduled. No header shows that change, so register as a hardware PMU on every kernel
 * that allows more than one.
 */
#ifdef SPT_HAVE_PMU_CONTEXT
#define SPT_COUNT_CONTEXT	perf_hw_context
#else
#define SPT_COUNT_CONTEXT	perf_sw_context
#endif

/* From 6.3 until a fix, perf_tp_event()'s raw data takes room in samples that omit it. */
static inline void spt_sample_drop_unwanted_raw(const struct perf_event *event,
						struct perf_sample_data *data)
{
#ifdef SPT_HAVE_SAMPLE_DYN_SIZE
	if (data->sample_flags & ~event->attr.sample_type & PERF_SAMPLE_RAW) {
		data->dyn_size -= data->raw->size + sizeof(u32);
		data->sample_flags &= ~PERF_SAMPLE_RAW;
	}
#endif
}

/* From 6.10, __perf_event_overflow() runs an event's BPF program; before, its handler did. */
#if defined(CONFIG_BPF_SYSCALL) && !defined(SPT_HAVE_BPF_OVERFLOW_HANDLER)
#define SPT_OVERFLOW_RUNS_BPF
#endif

static inline bool spt_event_has_bpf(const struct perf_event *event)
{
#ifdef CONFIG_BPF_SYSCALL
	return READ_ONCE(event->prog);
#else
	return false;
#endif
}

static inline bool spt_event_pauses_aux(const struct perf_event *event)
{
#ifdef PERF_PMU_CAP_AUX_PAUSE
	return event->attr.aux_pause || event->attr.aux_resume;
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
#ifndef SPT_HAVE_PMU_CONTEXT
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

#endif /* SOFTPT_COMPAT_VERSION_H */
