# SPDX-License-Identifier: GPL-2.0
"""mix.py ROUNDS: objects, dictionaries, a sort and string handling."""
import sys


class Generator:
    seed = 1

    def draw(self):
        self.seed = (self.seed * 1103515245 + 12345) % 2147483648
        return self.seed >> 8


generator = Generator()
total = 0
for _ in range(int(sys.argv[1])):
    counts = {}
    for _ in range(500):
        word = "w%x" % (generator.draw() % 200)
        counts[word] = counts.get(word, 0) + 1
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    total += sum(len(word) * count for word, count in ranked)
    total += len(" ".join(word.upper() for word, _ in ranked).split("A"))
print(total)
