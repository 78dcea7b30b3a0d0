// SPDX-License-Identifier: GPL-2.0
/*
 * The window: how much log a thread may write before it has to come back. The log has
 * no bounds check. It starts this far before a guard page.
 */
#include "../pt/strings.h"
#include "slots.h"
#include "window.h"

/*
 * The host has interrupts off during spt_cache_leave() and spt_cache_enter(). These are
 * their worst costs on a Zen 3 core, for a log that is forged so that branches mispredict
 * and nothing is in the CPU's caches or TLB. After a change to a sink, check them with
 * "make bench WHERE=host ARGS='-r hostile'".
 */
#define FIXED_NS		15000	/* all that does not grow with the log */
#define FETCH_NS		20	/* a cache line, from anywhere in a large array */
#define STREAM_NS		(FETCH_NS / SPT_LOG_STREAM_RATIO)	/* or all of a small one */
#define SLOW_EXIT_NS		250	/* the summary of an exit that has no string */
#define COLD_ENTRY_NS		25	/* a cold string, with a change of loops and back */
#define SYSCALL_NS		500	/* a system call that the run went on after */
#define LAST_BRANCHES_NS	12000	/* the instructions of the entries in a branch stack */
/* For each entry and each sink that reads it: */
#define WORD_NS			2	/* its word */
#define SUMMARY_NS		7	/* a few fields of its summary */
#define ENCODE_NS		20	/* all of its summary */

/* A system call yields some 50 bytes of packets, for which the log must make room. */
#define MIN_SYSCALL_LOG		64

/**
 * spt_cache_log_full() - is a write fault the log running into its guard?
 * @cache: the cache
 * @context: of the thread
 * @address: of the fault
 * @r11: as the thread had it then
 *
 * Return: true if so; spt_cache_leave() then has the cause SPT_CAUSE_INTERRUPT.
 */
bool spt_cache_log_full(const struct spt_cache *cache, const struct spt_context *context,
			u64 address, u64 r11)
{
	return address - spt_log_limit(context) < SPT_LOG_ENTRY_MAX + SPT_LOG_ENTRY_COLD &&
	       address - r11 < SPT_LOG_ENTRY_MAX;
}

/* The most that one entry of SPT_LOG_ENTRY_MIN bytes can cost, with its exit at hand. */
unsigned int spt_worst_entry_ns(const struct spt_format *format,
				const struct spt_cache_config *config)
{
	unsigned int ns;

	if (format->has_words)
		return format->has_tips ? WORD_NS : WORD_NS * (2 + config->branch_stacks);
	ns = SUMMARY_NS * (format->sees_all + config->branch_stacks);
	if (!format->packets)
		return ns + config->call_stacks * 3 * SUMMARY_NS;
	/* A summary has room for the calls of the encoder or of a call stack, not both. */
	ns += config->call_stacks * SPT_MAX_SAMPLED_INSNS * SUMMARY_NS;
	if (spt_ranges_filter(&config->ranges))
		ns += SUMMARY_NS;
	return ns + (config->time == SPT_TIME_FINE ? ENCODE_NS * 3 / 2 : ENCODE_NS);
}

/* No line is fetched twice, so a small table leaves time for a longer log. */
static u64 fetch_ns(u64 entries, u64 table_size, unsigned int line_ns)
{
	return min(entries * FETCH_NS, table_size / SPT_CACHE_LINE * line_ns);
}

static u64 worst_drain_ns(const struct spt_cache *cache, u64 size)
{
	const struct spt_format *format = &cache->format;
	const struct spt_window *window = &cache->window;
	u64 item = format->has_words ? sizeof(u64) : sizeof(struct spt_summary);
	u64 cold = window->exits[SPT_COLD] * item, hot = window->exits[SPT_HOT] * item;
	u64 entries = size / SPT_LOG_ENTRY_MIN, ns = entries * format->entry_ns;

	if (!format->has_tips)
		return ns + fetch_ns(entries, cold + hot, STREAM_NS);

	/* An entry is either hot or cold, and a cold one takes the place of several. */
	ns = max(ns, size / SPT_LOG_ENTRY_COLD * COLD_ENTRY_NS +
		     fetch_ns(size / SPT_LOG_ENTRY_COLD, cold, FETCH_NS));
	return ns + fetch_ns(entries, hot, STREAM_NS) +
	       min_t(u64, size / SPT_LOG_ENTRY_MAX, window->slow) * SLOW_EXIT_NS;
}

/* Size the window for somewhat more exits than the cache has. */
void spt_window_resize(struct spt_cache *cache)
{
	const struct spt_tier *cold = &cache->tiers[SPT_COLD], *hot = &cache->tiers[SPT_HOT];
	u32 time = SPT_MAX_LEAVE_NS - FIXED_NS - cache->config.branch_stacks * LAST_BRANCHES_NS;
	struct spt_window *window = &cache->window;
	u32 size = 0, step;

	window->exits[SPT_COLD] = cold->exits.nr + cold->exits.nr / 2 + 512;
	window->exits[SPT_HOT] = hot->exits.nr + hot->exits.nr / 4 + 64;
	window->slow = (cold->nr_slow + hot->nr_slow) * 5 / 4 + 2;
	for (step = SPT_LOG_SIZE; step >= SPT_LOG_ENTRY_MIN; step /= 2)
		if (size + step <= SPT_LOG_SIZE && worst_drain_ns(cache, size + step) <= time)
			size += step;

	/* A thread that has the old window must not get to name the new exits. */
	if (size == window->size)
		return;
	if (!cache->format.is_tally)
		spt_host_stop_readers(cache);
	window->size = size;
	window->syscall = round_up(max_t(u32, size * SYSCALL_NS / time, MIN_SYSCALL_LOG),
				   SPT_LOG_ENTRY_MIN);
}
