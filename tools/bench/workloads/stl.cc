// SPDX-License-Identifier: GPL-2.0
// Input for the C++ compiler.
#include <algorithm>
#include <map>
#include <vector>

int commonest(std::vector<int> &values)
{
	std::map<int, int> counts;
	int best = 0;

	std::sort(values.begin(), values.end());
	for (int value : values)
		if (++counts[value] > counts[best])
			best = value;
	return best;
}
