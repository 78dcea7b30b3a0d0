/* SPDX-License-Identifier: GPL-2.0 */
/* Finds the trace in a PERF_RECORD_SAMPLE of "perf record --aux-sample". */
#ifndef SOFTPT_SAMPLE_H
#define SOFTPT_SAMPLE_H

#include "format.h"

struct section sample_trace(const union record *record, const struct perf_event_attr *attr);

#endif
