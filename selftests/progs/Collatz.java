// SPDX-License-Identifier: GPL-2.0

// Code that is compiled while a thread runs it, garbage, and a fault that becomes an exception.
// No lambdas and no "+" on strings: linking those takes longer than all the rest.
public class Collatz extends Thread {
	long total;

	static int length(long[] start) {
		int steps = 0;

		for (long n = start[0]; n != 1; steps++)
			n = n % 2 == 0 ? n / 2 : 3 * n + 1;
		return steps;
	}

	public void run() {
		for (int n = 1; n <= 3000; n++) {
			long[] start = new long[200];

			start[0] = n;
			total += length(start);
		}
	}

	public static void main(String[] arguments) throws InterruptedException {
		Collatz thread = new Collatz();

		thread.start();
		thread.join();
		System.out.println(thread.total);
		try {
			length(null);
		} catch (NullPointerException e) {
			System.out.println("caught");
		}
	}
}
