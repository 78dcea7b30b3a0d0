/* SPDX-License-Identifier: GPL-2.0 */
/* The trace PMU. */
#ifndef SOFTPT_PMU_PT_H
#define SOFTPT_PMU_PT_H

#include "../core/pt/encoder.h"
#include "observer.h"

/* The system calls that an event traces: all, or else those in @set. All zeroes means none. */
struct spt_pt_calls {
	bool all;
	struct softpt_syscalls set;
};

/* A copy of a struct perf_addr_filter. */
struct spt_pt_filter {
	const struct inode *inode;	/* only for comparing; NULL for an address */
	u64 offset;			/* in the file, or that address */
	u64 size;			/* not 0 */
	/* Where perf last saw it mapped. Picks the mapping if the file is mapped twice. */
	u64 hint;
	u64 zone;			/* an enum spt_zone */
};

/* An event's filters. There is no padding, so memcmp() can compare two. */
struct spt_pt_filters {
	u16 nr;				/* entries of @at in use */
	u16 files;			/* how many of those have an inode */
	u32 selective;			/* as in struct spt_ranges */
	/* Omits kernel addresses if the kernel is not traced. */
	struct spt_pt_filter at[SPT_MAX_RANGES];
};

/* A trace event's pmu_private. It changes only on the event's CPU, with interrupts off. */
struct spt_pt_event {
	struct spt_observer observer;	/* must be first */
	struct spt_enc_config packets;
	struct spt_pt_filters filters;
	struct spt_ranges ranges;	/* where @filters are mapped */
	/* The ctx_id (or 0) and exec_vm of the mm for which @ranges were found. */
	u64 ranges_mm;
	unsigned long ranges_exec_vm;
	unsigned long max_wait;		/* in jiffies; 0 is for ever */
	struct spt_pt_calls calls;
	bool user;			/* user mode is traced, and not filtered out */
	bool kernel;			/* the same for kernel mode */
	bool ptwrite;
	bool lossless;			/* from the config or the module parameter */
	bool wait_records;
	bool stopped;			/* the thread has reached a stop range */
};

/* pt_config.c */
extern const struct attribute_group *spt_pt_attr_groups[];
void spt_pt_config_init(void);
int spt_pt_config_check(const struct perf_event_attr *attr);
void spt_pt_config_apply(struct spt_pt_event *pt, const struct perf_event_attr *attr);

/* pt_filter.c */
int spt_pt_filters_validate(struct list_head *filters);
void spt_pt_filters_sync(struct perf_event *event);
void spt_pt_filters_apply(struct perf_event *event);
bool spt_pt_filters_are_stale(const struct perf_event *event);
void spt_pt_filters_locate(const struct spt_pt_filters *filters, struct mm_struct *mm,
			   struct spt_ranges *ranges);

/* pt_kernel.c */
int spt_pt_kernel_check(const struct perf_event_attr *attr, struct spt_pt_calls *calls);
bool spt_pt_kernel_wants(const struct spt_pt_calls *calls, unsigned int nr);

/* pt_client.c */
void spt_pt_client_init(void);
void spt_pt_client_exit(void);
int spt_pt_add(struct perf_event *event, int flags);
void spt_pt_del(struct perf_event *event, int flags);
void spt_pt_start(struct perf_event *event, int flags);
void spt_pt_stop(struct perf_event *event, int flags);
void spt_pt_read(struct perf_event *event);
long spt_pt_snapshot_aux(struct perf_event *event, struct perf_output_handle *handle,
			 unsigned long size);

/* pt.c */
int spt_pt_register(const char *name);
void spt_pt_unregister(void);

#endif /* SOFTPT_PMU_PT_H */
