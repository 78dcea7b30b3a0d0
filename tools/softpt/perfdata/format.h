/* SPDX-License-Identifier: GPL-2.0 */
/* The parts of perf's file format that a PT recording uses. */
#ifndef SOFTPT_FORMAT_H
#define SOFTPT_FORMAT_H

#include <linux/perf_event.h>
#include <sys/mman.h>

#include "util/types.h"

#define PERFDATA_MAGIC		"PERFILE2"
#define PERFDATA_DEFAULT	"perf.data"
#define BUILD_ID_MAX		20
#define PERF_KERNEL_NAME	"[kernel.kallsyms]"

struct section {
	u64 offset, size;
};

/* Behind the data comes a struct section for each bit set in @features. */
struct file_header {
	char magic[8];
	u64 size;
	u64 attr_size;		/* of a perf_event_attr and the section that lists its IDs */
	struct section attrs, data, unused;
	u64 features[4];
};

/* In @unused.offset: writing failed, so the file lacks the rest of the recording. */
#define FILE_UNFINISHED	0x7475432074706f73ULL	/* "sopt Cut" */

enum feature {
	FEATURE_BUILD_ID	= 2,
	FEATURE_HOSTNAME	= 3,
	FEATURE_OSRELEASE	= 4,
	FEATURE_ARCH		= 6,
	FEATURE_NRCPUS		= 7,
	FEATURE_CPUID		= 9,
	FEATURE_CMDLINE		= 11,
	FEATURE_EVENT_DESC	= 12,
	FEATURE_AUXTRACE	= 18,
};

/* Records that the recorder adds to the kernel's. */
enum {
	RECORD_USER_FIRST	= 64,
	RECORD_FINISHED_ROUND	= 68,
	RECORD_AUXTRACE_INFO	= 70,
	RECORD_AUXTRACE		= 71,
	RECORD_COMPRESSED	= 81,
	RECORD_COMPRESSED2	= 83,
};

/* How TSC values become the nanoseconds that records are stamped with. */
struct tsc_conversion {
	u64 shift, mult, zero;
};

static inline u64 tsc_to_ns(const struct tsc_conversion *conv, u64 tsc)
{
	return conv->zero + (u64)((__uint128_t)tsc * conv->mult >> conv->shift);
}

#define AUXTRACE_INTEL_PT	1
#define SWITCHES_PER_TASK	2	/* @switches: PERF_RECORD_SWITCH tells threads apart */

/* The *_bit and *_bits fields are masks of perf_event_attr.config. */
struct pt_info_record {
	struct perf_event_header header;
	u32 kind, reserved;
	u64 pmu_type;
	struct tsc_conversion conv;
	u64 has_conv;
	u64 tsc_bit, noretcomp_bit;
	u64 switches, snapshot, per_cpu;
	u64 mtc_bit, mtc_period_bits, tsc_ctc_n, tsc_ctc_d, cyc_bit;
	u64 nonturbo_ratio;
	u64 filter_len;
	char filter[];
};

/* Followed by @size bytes of trace, padded to 8, that header.size does not count. */
struct auxtrace_record {
	struct perf_event_header header;
	u64 size, offset, tsc;
	u32 index, tid, cpu, reserved;
};

struct build_id {
	u8 size, reserved[3];
	u8 bytes[BUILD_ID_MAX];
};

/* An entry of FEATURE_BUILD_ID. */
struct build_id_entry {
	struct perf_event_header header;
	u32 pid;
	u8 bytes[BUILD_ID_MAX];
	u8 size, reserved[3];
	char path[];
};

#define BUILD_ID_ENTRY_HAS_SIZE	(1 << 15)
#define BUILD_ID_NAME_ALIGN	64
#define BUILD_ID_OF_HOST	-1	/* @pid: not a guest's */

/* The kernel's records, as perf_event_open(2) describes them. */
struct mmap2_record {
	struct perf_event_header header;
	u32 pid, tid;
	u64 start, size, offset;
	union {
		struct build_id build_id;	/* with PERF_RECORD_MISC_MMAP_BUILD_ID */
		struct {
			u32 major, minor;
			u64 inode, generation;
		};
	};
	u32 prot, flags;
	char path[];
};

/* Then the driver sends the code that runs there, whatever the file has. */
static inline bool mapping_may_change(const struct mmap2_record *mapping)
{
	return (mapping->prot & PROT_WRITE) || (mapping->flags & MAP_SHARED);
}

struct comm_record {
	struct perf_event_header header;
	u32 pid, tid;
	char name[];
};

struct task_record {
	struct perf_event_header header;
	u32 pid, ppid, tid, ptid;
	u64 time;
};

struct itrace_start_record {
	struct perf_event_header header;
	u32 pid, tid;
};

struct aux_record {
	struct perf_event_header header;
	u64 offset, size, flags;
};

struct lost_record {
	struct perf_event_header header;
	u64 id, count;
};

/* perf ends a recording with one for each event, which counts its lost records of every type. */
struct lost_samples_record {
	struct perf_event_header header;
	u64 count;
};

#define LOST_SAMPLES_BY_FILTER	(1 << 15)	/* in @misc: perf's BPF filter dropped them */

/* @bytes has the old code, and then the new. */
struct text_poke_record {
	struct perf_event_header header;
	u64 address;
	u16 old_size, new_size;
	u8 bytes[];
};

/* What ends each of the kernel's records, given the events' sample_type. */
struct sample_id {
	u32 pid, tid;
	u64 time;
	u32 cpu, reserved;
	u64 id;
};

union record {
	struct perf_event_header header;
	struct pt_info_record pt_info;
	struct auxtrace_record auxtrace;
	struct build_id_entry build_id;
	struct mmap2_record mmap2;
	struct comm_record comm;
	struct task_record task;
	struct itrace_start_record itrace_start;
	struct aux_record aux;
	struct lost_record lost;
	struct lost_samples_record lost_samples;
	struct text_poke_record text_poke;
	u8 bytes[1 << 16];
};

#endif
