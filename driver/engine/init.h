/* SPDX-License-Identifier: GPL-2.0 */
/* Sets up the engines and all below them. */
#ifndef SOFTPT_ENGINE_INIT_H
#define SOFTPT_ENGINE_INIT_H

int spt_engine_init(void);
void spt_engine_exit(void);

#endif /* SOFTPT_ENGINE_INIT_H */
