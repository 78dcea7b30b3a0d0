// SPDX-License-Identifier: GPL-2.0
/*
 * Linked into the softpt command, this stands between the report and its decoder.  It gives each
 * stretch of trace to libipt too, and ends the command unless that finds the same instructions.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "decode/decoder.h"
#include "replay/recording.h"
#include "util/message.h"

#define EXIT_DISAGREEMENT	9
/* The rest of a longer stretch goes unchecked, for want of memory and time. */
#define MAX_VISITS		(1 << 22)

/* The linker's names, with --wrap. */
typeof(decoder_start) __real_decoder_start, __wrap_decoder_start;
typeof(decoder_next) __real_decoder_next, __wrap_decoder_next;
typeof(recording_replay) __real_recording_replay, __wrap_recording_replay;

struct visit {
	u64 address;
	const struct block *block;
	const u8 *code;
};

struct stretch {
	const struct decoder *decoder;
	DECLARE_VECTOR(u8, trace);
	DECLARE_VECTOR(struct visit, visits);
	bool broken;		/* from there on, each decoder has its own way to go on */
};

static DECLARE_VECTOR(struct stretch, stretches);
static u64 agreed;

static struct stretch *stretch_of(const struct decoder *decoder)
{
	vector_each(stretch, &stretches)
		if (stretch->decoder == decoder)
			return stretch;
	*vector_push(&stretches) = (struct stretch){ .decoder = decoder };
	return &stretches.at[stretches.len - 1];
}

static const u8 *code_of(struct graph *graph, const struct vertex *vertex)
{
	const struct space *space = container_of(graph, struct space, graph);
	struct contents code = space_code(space, vertex->address);
	u8 *copy;

	/* The kernel's is patched in place. */
	if (code.size >= vertex->size && !is_kernel_address(vertex->address))
		return code.bytes;
	copy = zalloc(vertex->size);
	for (int i = 0; i < vertex->size; i++)
		copy[i] = *space_code(space, vertex->address + i).bytes;
	return copy;
}

enum event __wrap_decoder_next(struct decoder *decoder, struct graph *graph, struct runs *runs)
{
	struct stretch *stretch = stretch_of(decoder);
	const struct run *run = runs->next;
	const u8 *pos = decoder->pos;
	enum event event = __real_decoder_next(decoder, graph, runs);

	while (pos < decoder->pos && !stretch->broken)
		*vector_push(&stretch->trace) = *pos++;
	for (; run < runs->next && !stretch->broken; run++)
		*vector_push(&stretch->visits) = (struct visit){
			run->last->address, run->last->block, code_of(graph, run->last) };
	stretch->broken |= event == EVENT_NO_CODE || event == EVENT_BAD_PACKET ||
			   event == EVENT_MISMATCH || stretch->visits.len > MAX_VISITS;
	return event;
}

/* libipt gets the code of the block that is expected, and no other. */
static int read_code(uint8_t *bytes, size_t size, const struct pt_asid *asid, uint64_t ip,
		     void *expected)
{
	const struct visit *visit = *(const struct visit **)expected;

	if (!visit || ip - visit->address >= visit->block->size)
		return -pte_nomap;
	size = min_u64(size, visit->address + visit->block->size - ip);
	memcpy(bytes, visit->code + (ip - visit->address), size);
	return size;
}

static int next_instruction(struct pt_insn_decoder *libipt, int status, struct pt_insn *insn)
{
	struct pt_event event;

	*insn = (struct pt_insn){};
	while (status >= 0 && (status & pts_event_pending))
		status = pt_insn_event(libipt, &event, sizeof(event));
	return status < 0 ? status : pt_insn_next(libipt, insn, sizeof(*insn));
}

static void judge(const struct stretch *stretch, bool whole)
{
	const struct visit *expected = NULL;
	struct pt_insn_decoder *libipt;
	struct pt_config config;
	struct pt_insn insn;
	int status;

	pt_config_init(&config);
	config.begin = stretch->trace.at;
	config.end = stretch->trace.at + stretch->trace.len;
	libipt = must(pt_insn_alloc_decoder(&config));
	pt_image_set_callback(pt_insn_get_image(libipt), read_code, &expected);
	status = pt_insn_sync_forward(libipt);
	vector_each(visit, &stretch->visits) {
		u64 ip = visit->address;

		expected = visit;
		for (int i = 0; i < visit->block->instructions; ip += insn.size, i++, agreed++) {
			status = next_instruction(libipt, status, &insn);
			if (insn.ip != ip || insn.size != visit->block->lengths[i])
				die("after %llu instructions, libipt is at %#lx, not %#llx: %s", agreed,
				    insn.ip, ip, pt_errstr(pt_errcode(status)));
		}
	}
	expected = NULL;
	if (whole && next_instruction(libipt, status, &insn) != -pte_eos)
		die("after %llu instructions, libipt has more", agreed);
	pt_insn_free_decoder(libipt);
}

void __wrap_decoder_start(struct decoder *decoder, const struct trace_rates *rates)
{
	struct stretch *stretch = stretch_of(decoder);
	int status = failure_status;

	failure_status = EXIT_DISAGREEMENT;
	if (stretch->trace.len)
		judge(stretch, !stretch->broken && !decoder->on);
	failure_status = status;
	stretch->trace.len = 0;
	stretch->visits.len = 0;
	stretch->broken = false;
	__real_decoder_start(decoder, rates);
}

static void see_block(struct observer *self, struct thread *thread, struct block *block, u64 address,
		      bool taken)
{
}

void __wrap_recording_replay(struct recording *recording)
{
	/* With that hook, each block is a run of its own. */
	static struct observer observer = { .block = see_block };

	recording_observe(recording, &observer);
	__real_recording_replay(recording);
}

static __attribute__((__destructor__)) void end(void)
{
	fprintf(stderr, "libipt agrees on %llu instructions\n", agreed);
}
