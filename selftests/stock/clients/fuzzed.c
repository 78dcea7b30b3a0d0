// SPDX-License-Identifier: GPL-2.0
/* A target for a fuzzer, with a path for each value of the first byte's low four bits. */
#include <stddef.h>
#include <stdint.h>

int last_path;

#define PATH(n) static void path##n(void) { last_path = n; }
PATH(0) PATH(1) PATH(2) PATH(3) PATH(4) PATH(5) PATH(6) PATH(7)
PATH(8) PATH(9) PATH(10) PATH(11) PATH(12) PATH(13) PATH(14) PATH(15)

static void (*const paths[])(void) = {
	path0, path1, path2, path3, path4, path5, path6, path7,
	path8, path9, path10, path11, path12, path13, path14, path15,
};

/* An indirect call, since honggfuzz reads only the targets of those and of returns. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size)
		paths[data[0] % 16]();
	return 0;
}
