/* SPDX-License-Identifier: GPL-2.0 WITH Linux-syscall-note */
/* The values of perf_event_attr.config for softpt's two PMUs. Documentation/abi.rst has more. */
#ifndef _UAPI_SOFTPT_H
#define _UAPI_SOFTPT_H

#include <linux/const.h>
#include <linux/types.h>

/* The trace PMU has the first name unless the CPU has PT, or the parameter "name" is set. */
#define SOFTPT_TRACE_PMU		"intel_pt"
#define SOFTPT_TRACE_PMU_BESIDE_PT	"softpt"
#define SOFTPT_COUNT_PMU		"softcount"

/* Both PMUs: at most one of these. With neither, the parameter "engine" decides. */
#define SOFTPT_ENGINE_STEP		_BITULL(60)
#define SOFTPT_ENGINE_TRANSLATE		_BITULL(61)
#define SOFTPT_ENGINE_MASK		(SOFTPT_ENGINE_STEP | SOFTPT_ENGINE_TRANSLATE)

/* The trace PMU: the bits of IA32_RTIT_CTL that the hardware driver passes on. */
#define SOFTPT_PT			_BITULL(0)
#define SOFTPT_CYC			_BITULL(1)
#define SOFTPT_PWR_EVT			_BITULL(4)	/* refused */
#define SOFTPT_FUP_ON_PTW		_BITULL(5)
#define SOFTPT_MTC			_BITULL(9)
#define SOFTPT_TSC			_BITULL(10)
#define SOFTPT_NORETCOMP		_BITULL(11)
#define SOFTPT_PTW			_BITULL(12)
#define SOFTPT_BRANCH			_BITULL(13)
#define SOFTPT_MTC_PERIOD_SHIFT		14
#define SOFTPT_MTC_PERIOD_MASK		(_ULL(0xf) << SOFTPT_MTC_PERIOD_SHIFT)
#define SOFTPT_CYC_THRESH_SHIFT		19
#define SOFTPT_CYC_THRESH_MASK		(_ULL(0xf) << SOFTPT_CYC_THRESH_SHIFT)
#define SOFTPT_PSB_PERIOD_SHIFT		24
#define SOFTPT_PSB_PERIOD_MASK		(_ULL(0xf) << SOFTPT_PSB_PERIOD_SHIFT)
#define SOFTPT_EVENT_TRACE		_BITULL(31)	/* refused */
#define SOFTPT_NOTNT			_BITULL(55)	/* refused */
/* softpt only: of the kernel, trace only the calls in the struct softpt_syscalls at config2. */
#define SOFTPT_SYSCALLS			_BITULL(56)
/* softpt only: send code that is in no stable file to the pipe whose descriptor is in config1. */
#define SOFTPT_CODE			_BITULL(57)
/* softpt only: leave interrupts, faults and preemption out of the trace where that is possible. */
#define SOFTPT_NOIRQ			_BITULL(58)
/* softpt only: the smallest trace, at more cost to the program. */
#define SOFTPT_COMPACT			_BITULL(59)
/* softpt only: a thread waits for room in the AUX buffer. */
#define SOFTPT_LOSSLESS			_BITULL(62)

/* In config1: the descriptor for SOFTPT_CODE. */
#define SOFTPT_CODE_FD_MASK		_ULL(0x7fffffff)
/* In config1, with SOFTPT_LOSSLESS: stop waiting for a reader that takes nothing for so long. */
#define SOFTPT_MAX_WAIT_MS_SHIFT	32
#define SOFTPT_MAX_WAIT_MS_MASK		(_ULL(0xffffff) << SOFTPT_MAX_WAIT_MS_SHIFT)
/* Likewise: a thread waits while the data ring is over half full, too. */
#define SOFTPT_WAIT_RECORDS		_BITULL(56)

/* In PERF_RECORD_AUX: a thread ran untraced, having taken credentials that rule the event out. */
#define SOFTPT_AUX_FLAG_DENIED		_BITULL(23)

/* The payload of an MNT packet: the driver has held the thread up for so many TSC ticks. */
#define SOFTPT_MNT_OVERHEAD			(_ULL(0x5350) << 48)
#define SOFTPT_MNT_TICKS		(_BITULL(48) - 1)

/*
 * In the flags of a PERF_RECORD_AUX: the thread dies of this signal. If the fault has an address,
 * the flags' upper half is its lower half, and a second record has the rest.
 */
#define SOFTPT_AUX_SIGNAL_SHIFT		24
#define SOFTPT_AUX_SIGNAL_MASK		(_ULL(0x7f) << SOFTPT_AUX_SIGNAL_SHIFT)
#define SOFTPT_AUX_SECOND		_BITULL(31)

#define SOFTPT_NR_SYSCALLS		1024

/**
 * struct softpt_syscalls - a set of 64-bit system calls; perf_event_open() copies it
 * @mask: call number N is bit N % 64 of word N / 64
 */
struct softpt_syscalls {
	__u64 mask[SOFTPT_NR_SYSCALLS / 64];
};

#define SOFTPT_CODE_SIZE		1024

/* Why a struct softpt_code has no bytes. */
enum softpt_withheld {
	SOFTPT_CODE_UNREADABLE	= 1,	/* execute-only, or a device's memory */
	SOFTPT_CODE_DENIED	= 2,	/* the event's opener may not read the process's memory */
};

/**
 * struct softpt_code - what SOFTPT_CODE writes to its pipe
 * @tsc: the process's trace after this time is of these bytes, until a later record for them
 * @address: of the bytes; a multiple of SOFTPT_CODE_SIZE
 * @pid: of the process, in the reader's namespace
 * @tid: of the thread that was about to run some of them
 * @withheld: 0, or an enum softpt_withheld
 * @delays: how often since the last record the pipe was full, or memory was short
 * @bytes: the code; zeroes if @withheld
 */
struct softpt_code {
	__u64 tsc;
	__u64 address;
	__u32 pid;
	__u32 tid;
	__u32 withheld;
	__u32 delays;
	__u8 bytes[SOFTPT_CODE_SIZE];
};

/* The counting PMU: these bits are an enum softpt_event. */
#define SOFTPT_EVENT_MASK		_ULL(0xff)

enum softpt_event {
	/* What the program retires. */
	SOFTPT_INSTRUCTIONS		= 0,
	SOFTPT_BRANCHES			= 1,
	SOFTPT_BRANCHES_TAKEN		= 2,
	SOFTPT_CONDITIONAL_BRANCHES	= 3,
	SOFTPT_CALLS			= 4,
	SOFTPT_RETURNS			= 5,
	SOFTPT_INDIRECT_BRANCHES	= 6,
	SOFTPT_LOADS			= 7,
	SOFTPT_STORES			= 8,

	/*
	 * What the driver does to a thread for the sake of other events. These make no
	 * engine run, and cannot sample.
	 */
	SOFTPT_GAPS			= 0x80,	/* times that instructions were missed */
	SOFTPT_LOG_FAULTS		= 0x81,	/* page faults that the driver caused */
	SOFTPT_FALLBACKS		= 0x82,	/* instructions stepped, not translated */
	SOFTPT_CACHE_FLUSHES		= 0x83,	/* times that a full code cache was emptied */
	SOFTPT_FALLBACKS_BY_REASON	= 0x90,	/* plus an enum softpt_fallback */
};

/* Why an instruction was stepped although the translate engine was asked for. */
enum softpt_fallback {
	SOFTPT_FALLBACK_COLD,		/* its process had no cache yet, or a stale one */
	SOFTPT_FALLBACK_INSTRUCTION,	/* it has to run at its own address */
	SOFTPT_FALLBACK_SAMPLE,		/* a sample was near */
	SOFTPT_FALLBACK_BREAKPOINT,	/* a hardware breakpoint was set on an instruction */
	SOFTPT_FALLBACK_FLAGS,		/* the program or a debugger had set TF or AC */
	SOFTPT_FALLBACK_COMPAT,		/* 16-bit or 32-bit code */
	SOFTPT_FALLBACK_SHSTK,		/* the thread had a shadow stack */
	SOFTPT_FALLBACK_PKEY,		/* protection key 0 was not writable */
	SOFTPT_FALLBACK_UNREADABLE,	/* execute-only code, or other code that is not copied */
	SOFTPT_FALLBACK_DENIED,		/* a security module refused the cache's mapping */
	SOFTPT_FALLBACK_MEMORY,		/* a limit left no memory or address space for a cache */
	SOFTPT_FALLBACK_NOTSC,		/* the thread had disabled RDTSC */
	SOFTPT_FALLBACK_SIGNALS,	/* a timer's signals were starving the thread */
	SOFTPT_NR_FALLBACKS
};

#endif /* _UAPI_SOFTPT_H */
