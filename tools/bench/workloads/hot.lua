-- SPDX-License-Identifier: GPL-2.0
-- hot.lua COUNT: Collatz lengths and a sieve, eight times over. Prints the fastest time too.
local count, best, sum = tonumber(arg[1]), math.huge, 0

for _ = 1, 8 do
	local start, composite = os.clock(), {}

	for i = 2, count do
		local n = i

		while n ~= 1 do
			n = n % 2 == 1 and 3 * n + 1 or n / 2
			sum = sum + 1
		end
		if not composite[i] then
			for j = 2 * i, count, i do composite[j] = true end
		end
	end
	best = math.min(best, os.clock() - start)
end
print(sum)
print("warm=" .. best)
