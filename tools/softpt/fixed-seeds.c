// SPDX-License-Identifier: GPL-2.0
/*
 * Preloaded by --repeatable.  Rust seeds its hash tables from getrandom(GRND_INSECURE), and has no
 * setting for that.  With that flag a caller accepts predictable bytes, so it gets the same ones
 * each time.  Keys and other secrets are asked for without it, and stay random.
 */
#include <string.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Rust's are 16 bytes.  Other sizes are left alone, as they may be for unique names. */
#define SEED_SIZE 16

ssize_t getrandom(void *buffer, size_t size, unsigned int flags)
{
	if (flags != GRND_INSECURE || size != SEED_SIZE)
		return syscall(SYS_getrandom, buffer, size, flags);
	memcpy(buffer, "softpt hash seed", SEED_SIZE);
	return SEED_SIZE;
}
