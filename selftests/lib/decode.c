// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>
#include <stdlib.h>

#include "decode.h"
#include "image.h"

#define ERRORS_SHOWN 5

static struct pt_config config_for(const struct bytes *trace)
{
	struct pt_config config;

	pt_config_init(&config);
	config.begin = trace->at;
	config.end = trace->at + trace->count;
	return config;
}

void decode_packets(struct packets *packets, const struct bytes *trace)
{
	struct pt_config config = config_for(trace);
	struct pt_packet_decoder *decoder;
	struct pt_packet packet;
	int status;

	*packets = (struct packets) {};
	if (!trace->count)
		return;
	decoder = pt_pkt_alloc_decoder(&config);
	status = pt_pkt_sync_forward(decoder);
	while (status >= 0) {
		status = pt_pkt_next(decoder, &packet, sizeof(packet));
		if (status >= 0 && packet.type != ppt_pad)
			APPEND(packets, packet);
	}
	if (status != -pte_eos)
		die("after %zu packets: %s", packets->count, pt_errstr(pt_errcode(status)));
	pt_pkt_free_decoder(decoder);
}

size_t packets_of_type(const struct packets *packets, enum pt_packet_type type)
{
	size_t count = 0;

	for (size_t i = 0; i < packets->count; i++)
		count += packets->at[i].type == type;
	return count;
}

void packets_free(struct packets *packets)
{
	free(packets->at);
	*packets = (struct packets) {};
}

/* Follows the flow from a PSB, and returns the error that ended it. */
static int follow(struct flow *flow, struct pt_insn_decoder *decoder, int status)
{
	while (status >= 0) {
		struct flow_event event = { .position = flow->path.count };
		struct pt_insn insn = {};

		if (status & pts_event_pending) {
			status = pt_insn_event(decoder, &event.event, sizeof(event.event));
			if (status >= 0)
				APPEND(&flow->events, event);
			continue;
		}
		if (status & pts_eos)
			return -pte_eos;

		/* An error may be about what follows an instruction that did decode. */
		status = pt_insn_next(decoder, &insn, sizeof(insn));
		if (insn.iclass == ptic_error)
			continue;
		APPEND(&flow->path, insn.ip);
		if (insn.iclass <= ptic_ptwrite)
			flow->classes[insn.iclass]++;
	}
	return status;
}

static void report(struct flow *flow, struct pt_insn_decoder *decoder, int status)
{
	const struct path *path = &flow->path;
	uint64_t offset = 0;

	if (flow->errors++ >= ERRORS_SHOWN)
		return;
	pt_insn_get_offset(decoder, &offset);
	fprintf(stderr, "# libipt: %s, at offset %#lx, after instruction %zu at %#llx\n",
		pt_errstr(pt_errcode(status)), offset, path->count,
		path->count ? path->at[path->count - 1] : 0);
}

void decode_flow(struct flow *flow, const struct bytes *trace, pid_t pid)
{
	struct pt_config config = config_for(trace);
	struct pt_insn_decoder *decoder;
	struct image *image;
	int status;

	*flow = (struct flow) {};
	if (!trace->count)
		return;
	decoder = pt_insn_alloc_decoder(&config);
	image = image_attach(pt_insn_get_image(decoder), pid);
	while ((status = follow(flow, decoder, pt_insn_sync_forward(decoder))) != -pte_eos &&
	       flow->errors < trace->count)
		report(flow, decoder, status);
	pt_insn_free_decoder(decoder);
	image_free(image);
}

size_t flow_events_of_type(const struct flow *flow, enum pt_event_type type)
{
	size_t count = 0;

	for (size_t i = 0; i < flow->events.count; i++)
		count += flow->events.at[i].event.type == type;
	return count;
}

const struct flow_event *flow_event(const struct flow *flow, enum pt_event_type type, size_t nth)
{
	for (size_t i = 0; i < flow->events.count; i++) {
		if (flow->events.at[i].event.type == type && !nth--)
			return &flow->events.at[i];
	}
	return NULL;
}

void flow_free(struct flow *flow)
{
	path_free(&flow->path);
	free(flow->events.at);
	*flow = (struct flow) {};
}
