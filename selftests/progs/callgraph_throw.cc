// SPDX-License-Identifier: GPL-2.0
// The innermost call of a recursion throws, and the outermost catches, three times.

namespace demo {

[[gnu::noipa]] void caught()
{
}

[[gnu::noipa]] void dive(int depth)
{
	if (depth == 3)
		throw depth;
	if (depth) {
		dive(depth + 1);
		return;
	}
	for (int i = 0; i < 3; i++) {
		try {
			dive(1);
		} catch (int) {
			caught();
		}
	}
}

}

int main()
{
	demo::dive(0);
}
