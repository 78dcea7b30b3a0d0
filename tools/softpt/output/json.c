// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>
#include <string.h>

#include "json.h"
#include "util/alloc.h"
#include "util/text.h"

char *json_string(const char *raw)
{
	char *text = printable(raw), *string = zalloc(2 * strlen(text) + 3), *out = string;

	*out++ = '"';
	for (const char *in = text; *in; in++) {
		if (*in == '"' || *in == '\\')
			*out++ = '\\';
		*out++ = *in;
	}
	*out = '"';
	free(text);
	return string;
}
