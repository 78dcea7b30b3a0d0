/* SPDX-License-Identifier: GPL-2.0 */
/* The module's parameters. All but the last two can change at any time, so read each once. */
#ifndef SOFTPT_PARAMS_H
#define SOFTPT_PARAMS_H

#include <linux/types.h>

/* The values of the "engine" format field, so they are ABI. */
enum spt_engine {
	SPT_ENGINE_DEFAULT,
	SPT_ENGINE_STEP,
	SPT_ENGINE_TRANSLATE,
};

extern enum spt_engine spt_param_engine;
extern unsigned short spt_param_idle_seconds;
extern bool spt_param_reuse;
extern bool spt_param_lossless;
extern bool spt_param_generic;
extern bool spt_param_protect;
extern bool spt_param_kernel;

void spt_params_init(void);
size_t spt_cache_limit(void);

#endif /* SOFTPT_PARAMS_H */
