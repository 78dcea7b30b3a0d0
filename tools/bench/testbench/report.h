/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SOFTPT_BENCH_REPORT_H
#define SOFTPT_BENCH_REPORT_H

/* measure gives the command its own output here, for the test bench's figures. */
#define BENCH_REPORT_FD	200

#endif /* SOFTPT_BENCH_REPORT_H */
