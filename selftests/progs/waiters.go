// SPDX-License-Identifier: GPL-2.0

// Goroutines of two kinds that wait in the same places, and go on in any order and on any thread.
package main

import "syscall"

var done = make(chan int)

//go:noinline
func wait(turn chan int) {
	<-turn
	// Long enough for the thread to lose its turn in the scheduler.
	syscall.Nanosleep(&syscall.Timespec{Nsec: 40000000}, nil)
}

//go:noinline
func firstLeaf() {}

//go:noinline
func secondLeaf() {}

//go:noinline
func firstStep(turn chan int) { wait(turn); firstLeaf() }

//go:noinline
func secondStep(turn chan int) { wait(turn); secondLeaf() }

//go:noinline
func first(turn chan int) { firstStep(turn); firstStep(turn); done <- 1 }

//go:noinline
func second(turn chan int) { secondStep(turn); secondStep(turn); done <- 1 }

func main() {
	var turns [6]chan int

	for i := range turns {
		turns[i] = make(chan int)
		go []func(chan int){first, second}[i%2](turns[i])
	}
	for i := 0; i < 2*len(turns); i++ {
		turns[(5*i+4)%len(turns)] <- 1
	}
	for range turns {
		<-done
	}
}
