// SPDX-License-Identifier: GPL-2.0
/* Built with -O2, and with gcov's counters.  Each function misleads a reader of line tables. */

#define KEPT __attribute__((noipa))

static volatile int sink;

static KEPT int checked(int n)
{
	sink = n;
	return n & 4;
}

/* The failures share their code, and only some of them happen. */
static KEPT int ends_alike(int n)
{
	if (checked(n)) {
		sink = 9;
		return -1;
	}
	if (checked(n * 8)) {
		sink = 9;
		return -1;
	}
	if (checked(n * 4)) {
		sink = 9;
		return -1;
	}
	return n;
}

/* Its only call leaves no instruction, and this copy never runs. */
int vanishes(const int *pointer)
{
	if (!pointer)
		return 0;
	return *pointer + sink;
}

/* The call that runs is inlined without its first test, which the other has. */
static inline int specialised(int n, int mode)
{
	if (mode == 1)
		return sink + n;
	return sink * n;
}

KEPT int never_called(int n)
{
	return specialised(n, sink);
}

/* The product is worked out whether or not it is needed. */
static KEPT int hoisted(int n)
{
	int result = n;

	if (n > 1000)
		result = n * 5;
	return result;
}

/* GCC makes one function of these two. */
static __attribute__((noinline)) int first_twin(int n)
{
	sink = n;
	return checked(n) + 7;
}

static __attribute__((noinline)) int second_twin(int n)
{
	sink = n;
	return checked(n) + 7;
}

int main(int argc, char **argv)
{
	for (int i = 0; i < 8; i += 2) {
		sink = ends_alike(i * argc);
		sink = specialised(i, 1) + hoisted(i);
		sink = argc > 5 ? first_twin(i) + 1 : second_twin(i + 1);
	}
	return vanishes(0);
}
