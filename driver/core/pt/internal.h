/* SPDX-License-Identifier: GPL-2.0 */
/* What the parts of the encoder share. Engines reach these through struct spt_sink. */
#ifndef SOFTPT_PT_INTERNAL_H
#define SOFTPT_PT_INTERNAL_H

#include "encoder.h"

/* timing.c */
void spt_timing_restart(struct spt_encoder *enc);
void spt_timing_advance(struct spt_encoder *enc, bool exact);
void spt_timing_translating(struct spt_encoder *enc, u64 tsc);
void spt_timing_translated(struct spt_encoder *enc, u64 tsc);
void spt_timing_put_overhead(struct spt_encoder *enc);

/* encoder.c */
void spt_enc_time(struct spt_encoder *enc, u64 tsc, bool exact);
void spt_enc_resume(struct spt_encoder *enc, u64 ip, enum spt_mode mode);
void spt_enc_retire(struct spt_encoder *enc, enum spt_transfer transfer, u64 after, u64 next,
		    enum spt_mode mode);
void spt_enc_ptwrite(struct spt_encoder *enc, u64 ip, u64 payload, unsigned int size);

/* strings.c */
bool spt_enc_drain_strings(struct spt_encoder *enc, const struct spt_log *log);
bool spt_enc_short_syscall(struct spt_encoder *enc, const struct spt_log *log, u64 tsc);

/* drain.c */
struct spt_slice;
struct spt_summary;
void spt_enc_insns(struct spt_encoder *enc, const struct spt_slice *slice, unsigned int first);
void spt_enc_exit(struct spt_encoder *enc, const struct spt_summary *exit,
		  const struct spt_slice *slice);
bool spt_enc_drain_summaries(struct spt_encoder *enc, const struct spt_log *log);

#endif /* SOFTPT_PT_INTERNAL_H */
