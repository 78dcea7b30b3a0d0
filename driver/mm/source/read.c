// SPDX-License-Identifier: GPL-2.0
/* Reads the program's code for the translator, and judges how each page of it could change. */
#include <linux/sched/signal.h>
#include <linux/uaccess.h>

#include "../../compat/version.h"
#include "pages.h"

static enum spt_obstacle_kind classify(struct spt_sources *sources, struct spt_page *page,
				       struct vm_area_struct *vma, struct page *mapped)
{
	enum spt_anon_verdict verdict = SPT_ANON_CHECK;
	int err;

	page->origin = spt_code_origin(vma);
	if (PageAnon(mapped)) {
		verdict = spt_anon_protect(&page->anon, vma, mapped, sources->account);
	} else {
		err = spt_segment_add_page(sources, page, vma);
		if (err == -EAGAIN || err == -ENOMEM)
			return err == -EAGAIN ? SPT_PAGE_DETACHED : SPT_NO_ROOM;
		if (!err) {
			page->hash = spt_hash_page(mapped);
			page->kind = SPT_PAGE_FILE;
			return SPT_NO_OBSTACLE;
		}
	}
	if (verdict == SPT_ANON_WRITABLE)
		return SPT_PAGE_WRITABLE;
	if (verdict == SPT_ANON_CHECK_FOR_NOW)
		spt_page_plan_retry(sources, page);
	page->kind = verdict == SPT_ANON_PROTECTED ? SPT_PAGE_PROTECTED : SPT_PAGE_CHECKED;
	WRITE_ONCE(sources->has_private_code, true);
	return SPT_NO_OBSTACLE;
}

static struct spt_page *fail(struct spt_sources *sources, enum spt_obstacle_kind kind, u64 address)
{
	if (!sources->obstacle.kind)
		sources->obstacle = (struct spt_obstacle){ kind, address };
	return NULL;
}

/* Never faults a page in: that is for the program to do, if it gets there. */
static struct spt_page *open_page(struct spt_sources *sources, u64 address)
{
	struct spt_page *page = xa_load(&sources->pages, address >> PAGE_SHIFT);
	enum spt_obstacle_kind obstacle;
	struct vm_area_struct *vma;
	struct page *mapped;

	/* A checked page is judged again, since it may have become one of the other kinds. */
	if (page && (page->kind == SPT_PAGE_FILE || page->kind == SPT_PAGE_PROTECTED))
		return page;
	vma = vma_lookup(current->mm, address);
	if (!spt_may_copy_from(vma))
		return NULL;
	page = page ?: spt_page_add(sources, address);
	if (!page)
		return fail(sources, SPT_NO_ROOM, address);
	/* The notifier reports each invalidation that begins from now on, but none before. */
	if (spt_changes_in_flight(sources->changes, address))
		return fail(sources, SPT_PAGE_IN_FLIGHT, address);
	/* gup_fast_folio_allowed() would refuse the vDSO, whose pages have no mapping. */
	mapped = spt_get_user_page(address, FOLL_NOFAULT);
	if (!mapped)
		return NULL;
	obstacle = classify(sources, page, vma, mapped);
	put_page(mapped);
	return obstacle ? fail(sources, obstacle, address) : page;
}

/* Copy @size bytes that lie in one page. Returns its record, or NULL. */
static struct spt_page *read_in_page(struct spt_sources *sources, u64 ip, u8 *bytes, size_t size)
{
	struct spt_page **recent =
		&sources->recent[(ip >> PAGE_SHIFT) % ARRAY_SIZE(sources->recent)];
	u64 address = ip & PAGE_MASK;
	struct spt_page *page;

	if (!*recent || (*recent)->address != address)
		*recent = open_page(sources, address);
	page = *recent;
	if (!page)
		return NULL;
	if (copy_from_user_nofault(bytes, u64_to_user_ptr(ip), size))
		page = NULL;
	/* The notifier is called before a page is replaced, so these bytes are that page's. */
	smp_rmb();
	if (spt_changes_pending_at(sources->changes, address))
		return fail(sources, SPT_PAGE_CHANGED, address);
	return page;
}

/* spt_host_read(), for a cache whose configuration has @tag. See core/jit/cache.h. */
size_t spt_sources_read(struct spt_sources *sources, u64 tag, u64 ip, u8 *bytes, size_t size,
			struct spt_origin *origin)
{
	size_t done, part, sent;

	size = spt_bytes_before_futex_unlock(ip, size);
	for (done = 0; done < size; done += part) {
		const struct spt_page *page;
		u8 segment;

		part = min(size - done, PAGE_SIZE - offset_in_page(ip + done));
		page = read_in_page(sources, ip + done, bytes + done, part);
		if (!page)
			break;
		segment = page->segment ? page->segment->id : 0;
		/* An instruction that lies across two mappings cannot move with either. */
		if (done && segment != origin->segment) {
			if (done >= SPT_INSN_MAX)
				break;
			segment = 0;
		}
		origin->segment = segment;
		origin->unstable |= page->kind == SPT_PAGE_CHECKED;
		if (!tag)
			continue;
		sent = spt_feed_send_copy(tag, page->origin, ip + done, bytes + done, part);
		if (sent < part)
			return done + sent;
	}
	return done;
}

/**
 * spt_sources_translate() - call spt_cache_translate(), and say why it could read no code
 * @sources: of the current process, refreshed
 * @cache: one of their caches
 * @ip: what to translate
 * @position: of the thread
 * @obstacle: set if the result is -EAGAIN
 *
 * Context: mmap_lock is held. May sleep.
 * Return: as for spt_cache_translate(), or -EAGAIN.
 */
int spt_sources_translate(struct spt_sources *sources, struct spt_cache *cache, u64 ip,
			  struct spt_position *position, struct spt_obstacle *obstacle)
{
	struct spt_obstacle met;
	int err;

	sources->obstacle.kind = SPT_NO_OBSTACLE;
	memset(sources->recent, 0, sizeof(sources->recent));
	err = spt_cache_translate(cache, ip, position);
	met = sources->obstacle;
	/* One that only kept code from being translated ahead can wait for its own miss. */
	if (err != -EFAULT || !met.kind)
		return err;
	if (met.kind == SPT_NO_ROOM)
		return -ENOSPC;

	if (met.kind == SPT_PAGE_DETACHED) {
		spt_segment_attach(sources, vma_lookup(current->mm, met.address));
	} else if (met.kind == SPT_PAGE_WRITABLE) {
		struct spt_page *page = xa_load(&sources->pages, met.address >> PAGE_SHIFT);

		spt_anon_note_try(&page->anon);
	}
	*obstacle = met;
	return -EAGAIN;
}

/* If the page has just been evicted, its file system is asked after all, and may not answer. */
static bool map_page(u64 address)
{
	struct page *page;

	if (mmap_read_lock_killable(current->mm))
		return false;
	page = spt_get_user_page(address, FOLL_NOWAIT);
	mmap_read_unlock(current->mm);
	if (page)
		put_page(page);
	return true;
}

/**
 * spt_sources_overcome() - do what an obstacle needs before the next try
 * @sources: of the current process
 * @obstacle: that it has met
 * @timeout: in jiffies, for an invalidation to end
 *
 * Context: Sleeps, with neither mmap_lock nor spt_mm.lock held.
 * Return: false if the thread has been killed.
 */
bool spt_sources_overcome(struct spt_sources *sources, struct spt_obstacle obstacle, long timeout)
{
	switch (obstacle.kind) {
	case SPT_PAGE_IN_FLIGHT:
		return spt_changes_wait(sources->changes, timeout);
	case SPT_PAGE_WRITABLE:
		return spt_anon_write_protect(obstacle.address, sources);
	case SPT_PAGE_ABSENT:
		return map_page(obstacle.address);
	default:
		return !fatal_signal_pending(current);
	}
}
