/* SPDX-License-Identifier: GPL-2.0 */
/* Decoding with libipt, to packets or to instructions and events. */
#ifndef SELFTESTS_DECODE_H
#define SELFTESTS_DECODE_H

#include <intel-pt.h>

#include "path.h"
#include "recorder.h"

struct packets {
	struct pt_packet *at;
	size_t count, capacity;
};

struct flow_event {
	struct pt_event event;
	size_t position;		/* how many instructions came before it */
};

struct flow {
	struct path path;
	struct {
		struct flow_event *at;
		size_t count, capacity;
	} events;
	size_t classes[ptic_ptwrite + 1];	/* instructions by enum pt_insn_class */
	size_t errors;			/* each is printed; decoding resumes at the next PSB */
};

/* Lists the packets from the first PSB on, without PADs. Dies at a malformed one. */
void decode_packets(struct packets *packets, const struct bytes *trace);
size_t packets_of_type(const struct packets *packets, enum pt_packet_type type);
void packets_free(struct packets *packets);

/* Decodes against the code that the live process @pid, or the caller if 0, has now. */
void decode_flow(struct flow *flow, const struct bytes *trace, pid_t pid);
size_t flow_events_of_type(const struct flow *flow, enum pt_event_type type);

/* The @nth event of a type, counted from 0, or NULL. */
const struct flow_event *flow_event(const struct flow *flow, enum pt_event_type type, size_t nth);
void flow_free(struct flow *flow);

#endif
