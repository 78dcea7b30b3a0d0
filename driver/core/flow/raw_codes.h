/* SPDX-License-Identifier: GPL-2.0 */
/* The event codes that Intel and AMD give to what we count. */
#ifndef SOFTPT_FLOW_RAW_CODES_H
#define SOFTPT_FLOW_RAW_CODES_H

#include "derived.h"

enum spt_vendor { SPT_VENDOR_OTHER, SPT_VENDOR_INTEL, SPT_VENDOR_AMD };

/* A CPU, with @family and @model as /proc/cpuinfo shows them. */
struct spt_cpu_model {
	enum spt_vendor vendor;
	u8 family;
	u8 model;
};

int spt_raw_code_count(struct spt_cpu_model cpu, u64 config);

#endif /* SOFTPT_FLOW_RAW_CODES_H */
