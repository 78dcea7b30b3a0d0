/* SPDX-License-Identifier: GPL-2.0 */
/* The trace PMU. */
#ifndef SOFTPT_PMU_PT_H
#define SOFTPT_PMU_PT_H

#include "../core/pt/encoder.h"
#include "observer.h"

/**
 * struct spt_pt_calls - the system calls that an event follows; all zeroes is none
 * @all: every one
 * @set: or else these
 */
struct spt_pt_calls {
	bool all;
	struct softpt_syscalls set;
};

/**
 * struct spt_pt_filter - a copy of a struct perf_addr_filter
 * @inode: of its file, only for comparing; NULL if @offset is an address
 * @offset: where it starts
 * @size: not 0
 * @hint: where perf last saw it mapped, which decides if the file is mapped twice
 * @zone: an enum spt_zone
 */
struct spt_pt_filter {
	const struct inode *inode;
	u64 offset;
	u64 size;
	u64 hint;
	u64 zone;
};

/**
 * struct spt_pt_filters - those of one event; with no padding, so memcmp() compares
 * @nr: how many of @at are in use
 * @files: how many of those have a file
 * @selective: as in struct spt_ranges
 * @at: all but those in a kernel that is not traced
 */
struct spt_pt_filters {
	u16 nr;
	u16 files;
	u32 selective;
	struct spt_pt_filter at[SPT_MAX_RANGES];
};

/**
 * struct spt_pt_event - changes only on the CPU where the event is, with interrupts off
 * @observer: who opened it
 * @packets: from the config
 * @filters: the address filters
 * @ranges: where they are mapped
 * @ranges_mm: the ctx_id of the address space in which their files were looked up, or 0
 * @ranges_exec_vm: its executable pages then
 * @max_wait: from the config, in jiffies; 0 is for ever
 * @calls: from the attributes
 * @user: user mode is traced, and the filters leave some of it
 * @kernel: likewise for kernel mode
 * @ptwrite: from the config
 * @lossless: from the config or the module parameter
 * @wait_records: from the config
 * @stopped: the thread has reached a stop range
 */
struct spt_pt_event {
	struct spt_observer observer;
	struct spt_enc_config packets;
	struct spt_pt_filters filters;
	struct spt_ranges ranges;
	u64 ranges_mm;
	unsigned long ranges_exec_vm;
	unsigned long max_wait;
	struct spt_pt_calls calls;
	bool user;
	bool kernel;
	bool ptwrite;
	bool lossless;
	bool wait_records;
	bool stopped;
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
