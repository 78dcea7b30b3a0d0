// SPDX-License-Identifier: GPL-2.0
// Throws through frames that have destructors, rethrows, and exits with 3.
#include <cstdio>
#include <stdexcept>

struct Frame {
	int depth;
	~Frame() { std::printf("leaving %d\n", depth); }
};

__attribute__((noinline)) static void descend(int depth)
{
	Frame frame{depth};

	if (!depth)
		throw std::runtime_error("bottom");
	try {
		descend(depth - 1);
	} catch (const std::logic_error &) {
		std::puts("wrong handler");
	} catch (...) {
		throw;
	}
}

int main()
{
	try {
		descend(3);
	} catch (const std::exception &error) {
		std::puts(error.what());
		return 3;
	}
	return 0;
}
