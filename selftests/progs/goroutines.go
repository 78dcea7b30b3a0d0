// SPDX-License-Identifier: GPL-2.0

// Goroutines whose stacks grow and move, and a fault that the runtime turns into a panic.
package main

func depth(n int) int {
	var frame [64]int

	if n == 0 {
		return 0
	}
	frame[n%64] = 1
	return depth(n-1) + frame[n%64]
}

func main() {
	results := make(chan int)
	sum := 0

	for i := 1; i <= 4; i++ {
		go func(n int) { results <- depth(100 * n) }(i)
	}
	for i := 1; i <= 4; i++ {
		sum += <-results
	}
	defer func() { println(sum, recover() != nil) }()

	var nowhere *int
	*nowhere = sum
}
