/* SPDX-License-Identifier: GPL-2.0 */
extern volatile int sink;

static __always_inline void clip(int value)
{
	sink = value;
	if (value > 20)
		sink = 20;
}

int other(int n);
int guarded(int n);
