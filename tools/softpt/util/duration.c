// SPDX-License-Identifier: GPL-2.0
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "duration.h"
#include "message.h"

/* A number and a unit, in nanoseconds.  Only 0 needs no unit. */
u64 parse_duration(const char *option, const char *text)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	char *unit;
	double value = strtod(text, &unit);

	if (!strcmp(text, "0"))
		return 0;
	for (size_t i = 0; isdigit((u8)*text) && i < ARRAY_SIZE(units); i++, value *= 1000)
		if (!strcmp(unit, units[i]) && value < 1e18)
			return value + 0.5;
	die_usage("%s needs a time in ns, us, ms or s, such as 10ms, not '%s'", option, text);
}
