// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>

#include "elf/names.h"
#include "runtime_name.h"

#define PYTHON		"py::"
#define JAVASCRIPT	"JS:"

/* py::NAME:FILE */
static bool parse_python(const char *name, struct runtime_name *parsed)
{
	const char *colon = strchr(name, ':');

	if (colon)
		*parsed = (struct runtime_name){ PYTHON, name, colon + 1, colon - name,
						 strlen(colon + 1), 0 };
	return colon;
}

/* Where ":NUMBER" begins, if the text up to @end ends with that; otherwise @end. */
static const char *before_number(const char *start, const char *end)
{
	const char *digits = end;

	while (digits > start && isdigit((u8)digits[-1]))
		digits--;
	return digits < end && digits > start && digits[-1] == ':' ? digits - 1 : end;
}

/* TAG:[TIER]NAME FILE:LINE[:COLUMN].  Both the name and the file may have spaces. */
static bool parse_javascript(const char *name, struct runtime_name *parsed)
{
	const char *space, *end;

	name += strspn(name, "~^+*");
	space = strstr(name, " file://") ?: strstr(name, " /") ?: strrchr(name, ' ');
	if (!space)
		return false;
	end = before_number(space, before_number(space, strchr(space, '\0')));
	*parsed = (struct runtime_name){ JAVASCRIPT, name, space + 1, space - name,
					 end - space - 1, *end ? strtoul(end + 1, NULL, 10) : 0 };
	return true;
}

bool runtime_name_parse(const char *symbol, struct runtime_name *parsed)
{
	static const char *const tags[] = {
		JAVASCRIPT, "LazyCompile:", "Function:", "InterpretedFunction:", "Script:", "Eval:"
	};

	if (starts(symbol, PYTHON))
		return parse_python(symbol + strlen(PYTHON), parsed);
	for (size_t i = 0; i < ARRAY_SIZE(tags); i++)
		if (starts(symbol, tags[i]) && symbol[strlen(tags[i])] != ':')
			return parse_javascript(symbol + strlen(tags[i]), parsed);
	return false;
}
