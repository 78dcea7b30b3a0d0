// SPDX-License-Identifier: GPL-2.0
#include <sched.h>

#include "effects.h"
#include "recording.h"

/* Several times what lies between two readings of the time. */
#define MAX_RUNS	(1 << 17)
/* A batch with this many takes far longer to decode than the other thread takes to wake up. */
#define BATCH_RUNS	(1 << 14)
/* The caches take longer to set up than fewer instructions take to decode. */
#define CACHE_AFTER	2000000

static struct batch *open_batch(const struct pipeline *pipeline)
{
	return &pipeline->batches[pipeline->submitted % BATCHES];
}

static void start_runs(struct pipeline *pipeline, struct run *at)
{
	pipeline->waiting = at;
	pipeline->runs.next = at;
	pipeline->runs.end = at + MAX_RUNS;
	pipeline->runs.instructions = 0;
}

static void start_batch(struct pipeline *pipeline)
{
	struct batch *batch = open_batch(pipeline);

	if (!batch->runs)
		batch->runs = zalloc((BATCH_RUNS + MAX_RUNS) * sizeof(*batch->runs));
	batch->count = 0;
	start_runs(pipeline, batch->runs);
}

void pipeline_init(struct pipeline *pipeline)
{
	cpu_set_t cpus;

	*pipeline = (struct pipeline){
		.batches = zalloc(BATCHES * sizeof(*pipeline->batches)),
		.alone = !sched_getaffinity(0, sizeof(cpus), &cpus) && CPU_COUNT(&cpus) == 1,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
	};
	start_batch(pipeline);
}

static bool is_watched(const struct observers *all)
{
	return all->calls || all->blocks || all->selector;
}

/* Where the decoder puts what the thread runs. */
struct runs *pipeline_runs(struct recording *recording)
{
	const struct observers *all = &recording->observers;
	struct runs *runs = &recording->pipeline.runs;

	/* The decoder cannot count blocks if only some are selected. */
	if (all->blocks || (all->counts && all->selector))
		runs->detail = RUNS_SINGLE;
	else
		runs->detail = all->counts ? RUNS_COUNTED : RUNS_LONG;
	runs->sequences = is_watched(all) ? NULL : recording->pipeline.sequences;
	return runs;
}

static void take_batch(const struct batch *batch)
{
	for (size_t i = 0; i < batch->count; i++)
		flow_step(&batch->steps[i]);
}

static void *take_batches(void *context)
{
	struct pipeline *pipeline = context;

	pthread_mutex_lock(&pipeline->lock);
	while (!pipeline->finished) {
		if (pipeline->taken == pipeline->submitted) {
			pthread_cond_wait(&pipeline->changed, &pipeline->lock);
			continue;
		}
		pthread_mutex_unlock(&pipeline->lock);
		take_batch(&pipeline->batches[pipeline->taken % BATCHES]);
		pthread_mutex_lock(&pipeline->lock);
		pipeline->taken++;
		pthread_cond_signal(&pipeline->changed);
	}
	pthread_mutex_unlock(&pipeline->lock);
	return NULL;
}

/* Submits @added batches, and waits until the second thread has at most @backlog left. */
static void hand_over(struct pipeline *pipeline, u64 added, u64 backlog)
{
	pthread_mutex_lock(&pipeline->lock);
	pipeline->submitted += added;
	if (added)
		pthread_cond_signal(&pipeline->changed);
	while (pipeline->submitted - pipeline->taken > backlog)
		pthread_cond_wait(&pipeline->changed, &pipeline->lock);
	pthread_mutex_unlock(&pipeline->lock);
}

/* Takes all steps that have been added.  Runs that have no step yet stay. */
void pipeline_drain(struct pipeline *pipeline)
{
	struct batch *batch = open_batch(pipeline);

	if (pipeline->has_thread)
		hand_over(pipeline, 0, 0);
	take_batch(batch);
	batch->count = 0;
}

static void submit(struct pipeline *pipeline)
{
	if (!pipeline->has_thread) {
		pipeline->alone = pthread_create(&pipeline->thread, NULL, take_batches, pipeline);
		pipeline->has_thread = !pipeline->alone;
	}
	if (pipeline->alone)
		pipeline_drain(pipeline);
	else
		hand_over(pipeline, 1, BATCHES - 1);
	start_batch(pipeline);
}

/*
 * A thread that comes back from an interrupt at another address has the flow decode the instruction
 * that was interrupted, and so change the graph.
 */
static bool resumes_elsewhere(const struct flow_step *step)
{
	struct thread *thread = step->thread;
	bool elsewhere = false;

	if (step->runs.first != step->runs.end) {
		elsewhere = thread->interrupted &&
			    thread->interrupted_at != step->runs.first->first->address;
		thread->interrupted = false;
	}
	if (step->kind == FLOW_INTERRUPT) {
		elsewhere |= thread->interrupted && thread->interrupted_at != step->place.address;
		thread->interrupted = true;
		thread->interrupted_at = step->place.address;
	}
	return elsewhere;
}

/* The kernel's stacks add functions, and most hooks are to be called in order with the records. */
static bool can_wait(const struct flow_step *step)
{
	const struct recording *recording = step->thread->recording;

	return !resumes_elsewhere(step) && !recording->pipeline.alone &&
	       !recording->observers.in_order && !recording->image.kernel.loaded;
}

/* No step or run may be waiting, since those can refer to sequences. */
static void maintain_caches(struct pipeline *pipeline)
{
	if (!pipeline->sequences) {
		pipeline->sequences = sequences_new();
		pipeline->effects = effects_new();
	} else {
		effects_clear(pipeline->effects);
		sequences_clear(pipeline->sequences);
	}
}

static bool caches_need_care(const struct pipeline *pipeline)
{
	return pipeline->sequences ? pipeline->sequences->full :
				    pipeline->instructions >= CACHE_AFTER;
}

/* Gives @step the runs that wait, and takes it now or later. */
void pipeline_add(struct flow_step *step)
{
	struct recording *recording = step->thread->recording;
	struct pipeline *pipeline = &recording->pipeline;
	struct batch *batch = open_batch(pipeline);
	struct runs *runs = &pipeline->runs;

	step->runs = (struct run_list){
		.first = pipeline->waiting,
		.end = runs->next,
		.instructions = runs->instructions,
		.watched = is_watched(&recording->observers),
		.single = runs->detail == RUNS_SINGLE,
	};
	if (!step->runs.watched)
		pipeline->instructions += runs->instructions;
	if (!can_wait(step) || caches_need_care(pipeline)) {
		pipeline_drain(pipeline);
		flow_step(step);
		start_runs(pipeline, batch->runs);
		if (caches_need_care(pipeline))
			maintain_caches(pipeline);
		return;
	}

	if (runs->next > pipeline->waiting && runs->next[-1].last == &runs->cut) {
		batch->cuts[batch->count] = runs->cut;
		runs->next[-1].last = &batch->cuts[batch->count];
	}
	batch->steps[batch->count++] = *step;
	if (batch->count == BATCH_STEPS || runs->next - batch->runs >= BATCH_RUNS)
		submit(pipeline);
	else
		start_runs(pipeline, runs->next);
}

/* Completes the profile. */
void pipeline_finish(struct pipeline *pipeline)
{
	pipeline_drain(pipeline);
	if (pipeline->has_thread) {
		pthread_mutex_lock(&pipeline->lock);
		pipeline->finished = true;
		pthread_cond_signal(&pipeline->changed);
		pthread_mutex_unlock(&pipeline->lock);
		pthread_join(pipeline->thread, NULL);
		pipeline->has_thread = false;
	}
	if (pipeline->sequences) {
		sequences_count(pipeline->sequences);
		effects_clear(pipeline->effects);
	}
}
