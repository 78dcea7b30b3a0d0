// SPDX-License-Identifier: GPL-2.0
/*
 * Each CPU's list of clients. Only that CPU uses it, with interrupts off. struct spt_client_ops
 * says what each call means.
 */
#include <linux/percpu.h>
#include <asm/asm.h>

#include "../stats.h"
#include "dispatch.h"

static DEFINE_PER_CPU(struct list_head, clients);
DEFINE_PER_CPU(bool, spt_busy);
bool spt_cpu_executes_ptwrite __ro_after_init;

#define for_each_client(client)	list_for_each_entry(client, this_cpu_ptr(&clients), link)

/* A hypervisor can hide PTWRITE from CPUID, but has no control that makes it fault. */
static bool probe_ptwrite(void)
{
	int executed = 0;

	asm volatile("1: .byte 0xf3, 0x0f, 0xae, 0xe0\n"	/* ptwrite %eax */
		     "	inc %0\n"
		     "2:\n"
		     _ASM_EXTABLE(1b, 2b)
		     : "+a" (executed));
	return executed;
}

void spt_clients_init(void)
{
	int cpu;

	spt_cpu_executes_ptwrite = probe_ptwrite();
	for_each_possible_cpu(cpu)
		INIT_LIST_HEAD(per_cpu_ptr(&clients, cpu));
}

/* No run may be under way, since its plan would not be this client's. The same goes for removal. */
void spt_clients_add(struct spt_client *client)
{
	if (client->first)
		list_add(&client->link, this_cpu_ptr(&clients));
	else
		list_add_tail(&client->link, this_cpu_ptr(&clients));
}

void spt_clients_remove(struct spt_client *client)
{
	list_del(&client->link);
}

bool spt_clients_present(void)
{
	return !list_empty(this_cpu_ptr(&clients));
}

/* Fill in @plan with no side effect, and so without the room and the wait. */
void spt_clients_query(struct spt_plan *plan)
{
	struct spt_client *client;

	*plan = (struct spt_plan){};
	for_each_client(client)
		if (client->ops->query)
			client->ops->query(client, plan);
}

/**
 * spt_clients_reserve() - make a plan for the current thread, and room for its results
 * @plan: filled in. Its pointers are valid while interrupts stay off.
 * @flow: an empty one, which gets the sinks; NULL if the thread is not about to run
 *
 * Context: Interrupts off, while no engine runs the thread.
 */
void spt_clients_reserve(struct spt_plan *plan, struct spt_flow *flow)
{
	bool busy = spt_set_busy(true);
	struct spt_client *client;

	lockdep_assert_irqs_disabled();

	*plan = (struct spt_plan){};
	for_each_client(client)
		client->ops->reserve(client, plan, flow);
	spt_set_busy(busy);
}

/*
 * The thread is SPT_NATIVE again. A sample can lead to pmu->stop() and pmu->start(), but never to
 * pmu->del(), so the list does not change under the loop.
 */
void spt_clients_report(const struct spt_sites *sites)
{
	struct spt_client *client;

	for_each_client(client)
		client->ops->report(client, sites);
}

void spt_clients_gap(void)
{
	struct spt_client *client;

	spt_stat_add(SPT_STAT_LOSSES, 1);
	for_each_client(client)
		if (client->ops->gap)
			client->ops->gap(client);
}

/* @event is one of those from SOFTPT_LOG_FAULTS on. */
void spt_clients_note(enum softpt_event event)
{
	struct spt_client *client;

	for_each_client(client)
		if (client->ops->note)
			client->ops->note(client, event);
}

void spt_clients_sched_out(void)
{
	struct spt_client *client;

	for_each_client(client)
		if (client->ops->sched_out)
			client->ops->sched_out(client);
}

void spt_clients_crash(int signal, const u64 *address)
{
	struct spt_client *client;

	for_each_client(client)
		if (client->ops->crash)
			client->ops->crash(client, signal, address);
}

/* @nr is -1 for a 32-bit call. @flow is empty, or NULL for no side effect. */
bool spt_clients_follow_call(int nr, struct spt_flow *flow)
{
	struct spt_client *client;
	bool wanted = false;

	for_each_client(client)
		if (client->ops->follow_call)
			wanted |= client->ops->follow_call(client, nr, flow);
	return wanted;
}

void spt_clients_call_cut(void)
{
	struct spt_client *client;

	spt_stat_add(SPT_STAT_KERNEL_CUTS, 1);
	for_each_client(client)
		if (client->ops->call_cut)
			client->ops->call_cut(client);
}
