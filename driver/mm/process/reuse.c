// SPDX-License-Identifier: GPL-2.0
#include <linux/hashtable.h>

#include "../../params.h"
#include "../../stats.h"
#include "../cache/size.h"
#include "process.h"

#define MAX_ON_OFFER	64	/* for one owner */
#define MAX_SEARCHED	64

/* By opener and program; under spt_mms_lock. */
static DEFINE_HASHTABLE(on_offer, 8);

static unsigned long key_of(const struct spt_reuse *reuse)
{
	return (unsigned long)reuse->peer.opener ^ (unsigned long)reuse->program;
}

/* Describe the current process. spt_peer_destroy() has to follow. */
void spt_reuse_init(struct spt_reuse *reuse, const struct spt_opener *opener)
{
	const struct file *program;

	reuse->allowed = spt_peer_init(&reuse->peer, opener) && READ_ONCE(spt_param_reuse);
	reuse->tgid = current->tgid;
	INIT_HLIST_NODE(&reuse->node);
	rcu_read_lock();
	program = rcu_dereference(current->mm->exe_file);
	reuse->program = program ? file_inode(program) : NULL;
	rcu_read_unlock();
}

/* In a thread of the process. Once that has changed, it gives nothing, even if it changes back. */
void spt_reuse_recheck(struct spt_reuse *reuse, struct mm_struct *mm)
{
	if (READ_ONCE(reuse->allowed) && !spt_peer_is_current(&reuse->peer, mm))
		WRITE_ONCE(reuse->allowed, false);
}

/* Together, those of one owner may have as much memory as one process. */
static void drop_oldest(struct spt_owner *owner, size_t limit)
{
	struct spt_mm *smm, *next;
	unsigned int nr = 0;
	size_t bytes = 0;

	list_for_each_entry_safe(smm, next, &owner->ended, owner_link) {
		bytes += spt_account_bytes(&smm->account);
		if (++nr > MAX_ON_OFFER || bytes > limit)
			spt_mm_shut_down_locked(smm);
	}
}

static bool may_offer(struct spt_mm *smm)
{
	/* The last reference may be another task's, which cannot say what the process became. */
	if (current->tgid != smm->reuse.tgid || !current->fs)
		return false;
	spt_reuse_recheck(&smm->reuse, smm->mm);
	/* Generated code is the process's own, and its bytes stay in a cache when it is dropped. */
	return READ_ONCE(smm->reuse.allowed) && !READ_ONCE(smm->sources.has_private_code) &&
	       spt_account_bytes(&smm->account);
}

/**
 * spt_reuse_offer() - keep the caches of an address space that is ending, or shut them down
 * @smm: whose VMAs have been disowned
 *
 * Context: The MMU notifier, in exit_mmap(). Takes spt_mms_lock.
 */
void spt_reuse_offer(struct spt_mm *smm)
{
	bool allowed = may_offer(smm);
	struct spt_owner *owner;

	spin_lock(&spt_mms_lock);
	owner = smm->owner;
	if (allowed && owner && !owner->revoked) {
		list_move(&smm->owner_link, &owner->ended);
		hash_add(on_offer, &smm->reuse.node, key_of(&smm->reuse));
		drop_oldest(owner, smm->account.limit);
	} else {
		spt_mm_shut_down_locked(smm);
	}
	spin_unlock(&spt_mms_lock);
}

/*
 * Returns true, with @smm->lock held, if it has code that @taker can use. Until exit_mmap() has
 * emptied the tree of VMAs, it may hold our pages, and removing the notifier would wait for it.
 */
static bool lock_if_suits(struct spt_mm *smm, const struct spt_reuse *taker,
			  const struct spt_cache_config *config)
{
	const struct spt_mapping *mapping;

	if (smm->reuse.program != taker->program ||
	    !spt_peers_match(&smm->reuse.peer, &taker->peer) ||
	    smm->account.limit != spt_cache_limit() || !mtree_empty(&smm->mm->mm_mt) ||
	    !mutex_trylock(&smm->lock))
		return false;
	mapping = spt_mm_find_cache(smm, config);
	if (mapping && mapping->cache.extent <= spt_address_budget(0) / 2)
		return true;
	mutex_unlock(&smm->lock);
	return false;
}

static struct spt_mm *claim(const struct spt_reuse *taker, const struct spt_cache_config *config)
{
	struct spt_mm *smm, *found = NULL;
	unsigned int searched = 0;

	spin_lock(&spt_mms_lock);
	hash_for_each_possible(on_offer, smm, reuse.node, key_of(taker)) {
		if (lock_if_suits(smm, taker, config))
			found = smm;
		if (found || ++searched == MAX_SEARCHED)
			break;
	}
	if (found) {
		kref_get(&found->ref);
		spt_table_remove(found);
	}
	spin_unlock(&spt_mms_lock);
	return found;
}

/**
 * spt_reuse_take() - take what a process like the current one has left
 * @taker: the current process
 * @config: that some of the code has to be made for
 *
 * The taker trusts nothing of it. Its contexts are new, a cache with a page that somebody still
 * holds is freed, and code comes back only where the taker has the same file with the same bytes.
 *
 * Context: May sleep.
 * Return: NULL, or a struct spt_mm with a reference, which is in no table and no address space.
 */
struct spt_mm *spt_reuse_take(const struct spt_reuse *taker, const struct spt_cache_config *config)
{
	struct spt_mm *smm = taker->allowed ? claim(taker, config) : NULL;
	struct spt_mapping *mapping;
	unsigned int i;

	if (!smm)
		return NULL;
	/* A thread that has just called exec may not have left the old cache yet. */
	spt_gate_stop_readers(&smm->gate);
	spt_for_each_mapping(smm, i, mapping) {
		spt_mapping_withdraw(mapping);
		spt_area_forget(&mapping->area);
		if (spt_mapping_is_pinned(mapping))
			spt_mapping_release(mapping);
	}
	spt_sources_detach(&smm->sources);
	if (spt_mm_find_cache(smm, config))
		spt_stat_add(SPT_STAT_REUSES, 1);
	smm->failures = (struct spt_failures){};
	WRITE_ONCE(smm->mapped, 0);
	WRITE_ONCE(smm->nr_grown, 0);
	spt_mm_unlock(smm);

	spt_changes_stop(&smm->changes);
	spt_peer_destroy(&smm->reuse.peer);
	smm->disowned = false;
	return smm;
}
