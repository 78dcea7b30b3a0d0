// SPDX-License-Identifier: GPL-2.0
/* Puts into words what a recording lacks. */
#include <stdlib.h>

#include "cures.h"
#include "model.h"
#include "recording.h"
#include "util/text.h"

static DECLARE_VECTOR(const char *, lines);

#define add(...) (*vector_push(&lines) = format(__VA_ARGS__))

void missing_describe(const struct recording *recording)
{
	const struct decoding *decoding = &recording->decoding;
	u64 losses = max_u64(recording->losses, recording->gaps ? 0 : decoding->overflows);

	if (recording->reader.damaged)
		add("the recording is partial");
	vector_each(binary, &decoding->missed) {
		char *name = printable((*binary)->name);

		add("%s %s", name, (*binary)->problem);
		free(name);
	}
	if (decoding->unmapped)
		add("the trace reaches %#llx, where the recording shows no code", decoding->unmapped);
	if (decoding->errors)
		add("the trace is corrupt, or does not fit the code (gaps: %llu; the first: %s)",
		    decoding->errors, pt_errstr(pt_errcode(decoding->first_error)));
	if (losses)
		add("trace was lost when a buffer was full (gaps: %llu); record with --lossless",
		    losses);
	if (recording->gaps)
		add(LOST_SIGHT);
	if (recording->sideband_losses)
		add("records of mappings and context switches were lost; threads may be mixed up");
	*vector_push(&lines) = NULL;
}

const char *const *model_missing(void)
{
	return lines.at;
}
