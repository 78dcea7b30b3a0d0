// SPDX-License-Identifier: GPL-2.0
/* The linker drops dropped(), and leaves its rows from address 0 on, across the rest. */

static volatile int sink;

static int used(int n)
{
	if (n > 100)
		return -1;
	return n + 1;
}

void _start(void)
{
	for (int i = 0; i < 7; i++)
		sink += used(i);
	asm("syscall" : : "a" (60), "D" (0));
}

void dropped(void)
{
	asm(".fill 4070, 1, 0x90");
	sink++;
	sink++;
	sink++;
	sink++;
	sink++;
	sink++;
	sink++;
	sink++;
	sink++;
	sink++;
	sink++;
	sink++;
	sink++;
	sink++;
}
