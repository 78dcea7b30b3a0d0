// SPDX-License-Identifier: GPL-2.0
#include "libipt_flow.h"

int libipt_decode(const struct pt_config *config, const struct libipt_client *client,
		  void *context)
{
	struct pt_insn_decoder *decoder = pt_insn_alloc_decoder(config);
	int status;

	pt_image_set_callback(pt_insn_get_image(decoder), client->read, context);
	for (status = pt_insn_sync_forward(decoder); status >= 0;) {
		struct pt_event event = {};
		struct pt_insn insn = {};

		if (status & pts_event_pending)
			status = pt_insn_event(decoder, &event, sizeof(event));
		else
			status = pt_insn_next(decoder, &insn, sizeof(insn));
		/* pt_insn_next() can fill in an instruction and still fail on what follows it. */
		if (insn.iclass != ptic_error)
			client->instruction(&insn, context);
		else if (status >= 0)
			client->event(&event, context);
	}
	pt_insn_free_decoder(decoder);
	return status;
}
