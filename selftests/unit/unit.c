// SPDX-License-Identifier: GPL-2.0
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "../lib/rng.h"
#include "unit.h"

#define MAX_REPORTS	20

static _Atomic unsigned long failures;
static uint64_t state;

u64 random_u64(void)
{
	return rng_next(&state);
}

u64 random_below(u64 bound)
{
	return random_u64() % bound;
}

void random_fill(void *buffer, size_t size)
{
	for (size_t i = 0; i < size; i += sizeof(u64)) {
		u64 value = random_u64();

		memcpy((u8 *)buffer + i, &value, size - i < sizeof(u64) ? size - i : sizeof(u64));
	}
}

const char *hex(const u8 *bytes, size_t size)
{
	static char text[32 * 3 + 1];

	text[0] = '\0';
	for (size_t i = 0; i < size && i < 32; i++)
		sprintf(text + 3 * i, "%02x ", bytes[i]);
	return text;
}

void unit_fail(const char *file, int line, const char *format, ...)
{
	va_list args;

	if (failures++ >= MAX_REPORTS)
		return;
	printf("# %s:%d: ", file, line);
	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	putchar('\n');
}

bool unit_failed(void)
{
	return failures;
}

unsigned long unit_rounds(unsigned long quick)
{
	const char *knob = getenv("LONG");

	return knob && !strcmp(knob, "1") ? 20 * quick : quick;
}

static u64 choose_seed(void)
{
	const char *text = getenv("SEED");
	char *end;
	u64 seed;

	if (!text || !*text)
		return time(NULL);
	seed = strtoull(text, &end, 0);
	if (*end) {
		printf("Bail out! SEED must be a number, not '%s'\n", text);
		exit(1);
	}
	return seed;
}

int unit_run(const struct unit_test *tests, size_t count)
{
	const char *only = getenv("TEST") ?: "";
	u64 seed = choose_seed();
	size_t nr_wanted = 0, nr_run = 0;
	int result = 0;

	setvbuf(stdout, NULL, _IOLBF, 0);
	for (size_t i = 0; i < count; i++)
		nr_wanted += !!strstr(tests[i].name, only);
	printf("TAP version 13\n1..%zu\n# SEED=%llu\n", nr_wanted, seed);
	for (size_t i = 0; i < count; i++) {
		if (!strstr(tests[i].name, only))
			continue;
		state = seed;
		failures = 0;
		tests[i].run();
		printf("%s %zu %s\n", failures ? "not ok" : "ok", ++nr_run, tests[i].name);
		result |= failures != 0;
	}
	return result;
}
