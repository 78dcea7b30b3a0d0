// SPDX-License-Identifier: GPL-2.0
/* syscalls ROUNDS: copies a byte from /dev/zero to /dev/null, ROUNDS times. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	int from = open("/dev/zero", O_RDONLY), to = open("/dev/null", O_WRONLY);
	long rounds = argc > 1 ? atol(argv[1]) : 0, copied = 0;
	char byte;

	while (copied < rounds && read(from, &byte, 1) == 1 && write(to, &byte, 1) == 1)
		copied++;
	printf("%ld\n", copied);
	return copied != rounds;
}
