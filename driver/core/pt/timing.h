/* SPDX-License-Identifier: GPL-2.0 */
/* The encoder's timing packets. */
#ifndef SOFTPT_TRACE_TIMING_H
#define SOFTPT_TRACE_TIMING_H

#include "encoder.h"

/* State the time in full, for a decoder that starts here. */
void spt_timing_restart(struct spt_encoder *enc);

/* Bring the decoder's time up to @enc->clock.now; see spt_enc_time() for @exact. */
void spt_timing_advance(struct spt_encoder *enc, bool exact);

#endif /* SOFTPT_TRACE_TIMING_H */
