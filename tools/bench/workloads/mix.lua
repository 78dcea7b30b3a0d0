-- SPDX-License-Identifier: GPL-2.0
-- mix.lua ROUNDS: a sieve, a sort with a callback, and string handling.
local sum, seed = 0, 1

for _ = 1, tonumber(arg[1]) do
	local composite, numbers, words = {}, {}, {}

	for i = 2, 2000 do
		if not composite[i] then
			sum = sum + i
			for j = i * i, 2000, i do composite[j] = true end
		end
	end
	for i = 1, 200 do
		seed = (seed * 1103515245 + 12345) % 2147483648
		numbers[i] = seed
	end
	table.sort(numbers, function(a, b) return a > b end)
	for i = 1, 100 do words[i] = string.format("%x", numbers[i]) end
	for word in table.concat(words, " "):gmatch("%a+") do sum = sum + #word end
end
print(sum)
