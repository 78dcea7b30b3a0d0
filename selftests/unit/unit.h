/* SPDX-License-Identifier: GPL-2.0 */
/* TAP output and seeded random numbers for the tests of the driver's pure parts. */
#ifndef SOFTPT_UNIT_H
#define SOFTPT_UNIT_H

#include "portable.h"

struct unit_test {
	const char *name;
	void (*run)(void);
};

#define UNIT_TEST(function)	{ #function, function }

/*
 * Runs each test from the same seed, which SEED sets. With TEST set, only those that have it in
 * their names. Returns main()'s result.
 */
int unit_run(const struct unit_test *tests, size_t count);

/* Fails the running test, which goes on. */
void unit_fail(const char *file, int line, const char *format, ...)
	__attribute__((__format__(printf, 3, 4)));

/* Is true if @condition is. Otherwise fails the test with a printf message. */
#define expect(condition, ...) \
	((condition) ? true : (unit_fail(__FILE__, __LINE__, __VA_ARGS__), false))

/* Has the running test failed? Lets a long loop stop at the first fault. */
bool unit_failed(void);

/* How many rounds a property test makes: @quick, or 20 times that with LONG=1. */
unsigned long unit_rounds(unsigned long quick);

u64 random_u64(void);
u64 random_below(u64 bound);
void random_fill(void *buffer, size_t size);

static inline bool one_in(u64 n)
{
	return random_below(n) == 0;
}

#define random_of(array)	((array)[random_below(ARRAY_SIZE(array))])

/* Up to 32 bytes in hexadecimal, valid until the next call. */
const char *hex(const u8 *bytes, size_t size);

#endif /* SOFTPT_UNIT_H */
