// SPDX-License-Identifier: GPL-2.0
/* The fields of attr.config that both PMUs list in sysfs. */
#include "observer.h"

/* perf takes only numbers in terms, so each engine has a name of its own too. */
#define SHARED_FORMAT(name, bits)							\
	static ssize_t spt_format_##name##_show(struct device *dev,			\
						struct device_attribute *attr, char *page) \
	{										\
		return sysfs_emit(page, "config:%s\n", bits);				\
	}										\
	struct device_attribute spt_format_##name =					\
		__ATTR(name, 0444, spt_format_##name##_show, NULL)

SHARED_FORMAT(engine, "60-61");
SHARED_FORMAT(step, "60");
SHARED_FORMAT(translate, "61");
