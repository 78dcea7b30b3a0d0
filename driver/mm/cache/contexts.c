// SPDX-License-Identifier: GPL-2.0
/*
 * The slots and logs of a cache. A thread has one only while it runs, so there are as many as
 * threads have run at once: one for a single thread, on any number of CPUs.
 */
#include <linux/percpu.h>

#include "../../stats.h"
#include "mapping.h"

struct spt_pooled_context {
	struct spt_context context;
	unsigned long busy;
};

/* The index that this CPU took last. Trying that first keeps a log in one CPU's cache. */
static DEFINE_PER_CPU(unsigned int, last_index);

/**
 * spt_context_get() - take a context that no other thread has
 * @mapping: usable
 *
 * Context: Interrupts off, inside the gate.
 * Return: the context, or NULL if spt_context_provide() has to add one.
 */
struct spt_context *spt_context_get(struct spt_mapping *mapping)
{
	/* Pairs with spt_context_provide(). */
	unsigned int nr = smp_load_acquire(&mapping->nr_contexts);
	unsigned int index = __this_cpu_read(last_index), tries;

	for (tries = 0; tries < nr; tries++, index++) {
		struct spt_pooled_context *pooled;

		if (index >= nr)
			index = 0;
		pooled = mapping->contexts[index];
		if (test_bit(0, &pooled->busy) || test_and_set_bit_lock(0, &pooled->busy))
			continue;
		/* A process with one thread is no reason to forget what a busy one likes. */
		if (nr > 1)
			__this_cpu_write(last_index, index);
		if (time_is_before_jiffies(READ_ONCE(mapping->last_used)))
			WRITE_ONCE(mapping->last_used, jiffies);
		return &pooled->context;
	}
	return NULL;
}

void spt_context_put(struct spt_context *context)
{
	clear_bit_unlock(0, &container_of(context, struct spt_pooled_context, context)->busy);
}

static void free_context(struct spt_account *account, struct spt_pooled_context *pooled)
{
	if (pooled->context.data) {
		spt_account_resize(account, pooled->context.data, SPT_CONTEXT_DATA_SIZE, 0);
		spt_stat_add(SPT_STAT_LOG_BYTES, -SPT_CONTEXT_DATA_SIZE);
	}
	spt_account_kfree(account, pooled, sizeof(*pooled));
}

static int add_context(struct spt_mapping *mapping)
{
	struct spt_account *account = mapping->sources->account;
	struct spt_pooled_context *pooled;
	unsigned int nr = mapping->nr_contexts;
	int err = -ENOMEM;

	if (!mapping->contexts)
		mapping->contexts = spt_account_kzalloc(account,
							mapping->max_contexts * sizeof(pooled));
	pooled = mapping->contexts ? spt_account_kzalloc(account, sizeof(*pooled)) : NULL;
	if (!pooled)
		return err;
	pooled->context.base = mapping->area.start + (u64)nr * SPT_CONTEXT_SIZE;
	pooled->context.data = spt_account_resize(account, NULL, 0, SPT_CONTEXT_DATA_SIZE);
	if (pooled->context.data) {
		spt_stat_add(SPT_STAT_LOG_BYTES, SPT_CONTEXT_DATA_SIZE);
		err = spt_area_insert(&mapping->area, pooled->context.base, pooled->context.data,
				      SPT_CONTEXT_DATA_SIZE);
	}
	if (err) {
		free_context(account, pooled);
		return err;
	}
	mapping->contexts[nr] = pooled;
	/* Pairs with spt_context_get(). */
	smp_store_release(&mapping->nr_contexts, nr + 1);
	return 0;
}

/**
 * spt_context_provide() - add a context if all are busy
 * @mapping: installed
 *
 * Context: mmap_lock is held. May sleep.
 * Return: 0; -ENOSPC if the cache has used up the bound; -ENOMEM; or -EAGAIN.
 */
int spt_context_provide(struct spt_mapping *mapping)
{
	const struct spt_account *account = mapping->sources->account;
	unsigned int i;

	for (i = 0; i < mapping->nr_contexts; i++)
		if (!test_bit(0, &mapping->contexts[i]->busy))
			return 0;
	/* With one for each CPU, those that we saw busy were not all so at once. */
	if (i == mapping->max_contexts)
		return i == nr_cpu_ids ? 0 : -ENOMEM;
	if (account->bytes + SPT_CONTEXT_SIZE > account->limit)
		return -ENOSPC;
	return add_context(mapping);
}

/* Readers are stopped, and the area has been zapped. */
void spt_contexts_free(struct spt_mapping *mapping)
{
	struct spt_account *account = mapping->sources->account;

	while (mapping->nr_contexts)
		free_context(account, mapping->contexts[--mapping->nr_contexts]);
	if (mapping->contexts)
		spt_account_kfree(account, mapping->contexts,
				  mapping->max_contexts * sizeof(*mapping->contexts));
	mapping->contexts = NULL;
}
