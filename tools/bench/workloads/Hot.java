// SPDX-License-Identifier: GPL-2.0
// Hot COUNT: Collatz lengths and a search tree, eight times over. Prints the fastest time too.
import java.util.TreeSet;

class Hot {
	static int length(long n) {
		int steps = 0;

		for (; n != 1; steps++)
			n = n % 2 == 1 ? 3 * n + 1 : n / 2;
		return steps;
	}

	static long work(int count) {
		TreeSet<Integer> tree = new TreeSet<>();
		long sum = 0;

		for (int i = 1; i <= count; i++) {
			sum += length(i);
			tree.add(i * 7919 % 10007);
		}
		return sum + tree.size();
	}

	public static void main(String[] arguments) {
		long best = Long.MAX_VALUE, sum = 0;

		for (int round = 0; round < 8; round++) {
			long start = System.nanoTime();

			sum += work(Integer.parseInt(arguments[0]));
			best = Math.min(best, System.nanoTime() - start);
		}
		System.out.println(sum);
		System.out.println("warm=".concat(Double.toString(best / 1e9)));
	}
}
