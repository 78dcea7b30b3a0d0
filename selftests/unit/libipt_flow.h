/* SPDX-License-Identifier: GPL-2.0 */
/* libipt's instruction decoder, against which the tests check ours. */
#ifndef UNIT_LIBIPT_FLOW_H
#define UNIT_LIBIPT_FLOW_H

#include <intel-pt.h>

struct libipt_client {
	read_memory_callback_t *read;
	void (*instruction)(const struct pt_insn *insn, void *context);
	void (*event)(const struct pt_event *event, void *context);
};

/* Decodes from the first PSB to the first error, and returns that: -pte_eos at the trace's end. */
int libipt_decode(const struct pt_config *config, const struct libipt_client *client,
		  void *context);

#endif
