// SPDX-License-Identifier: BSD-3-Clause

// usage: stacks MILLISECONDS
//
// Calls getppid() from several stacks, and prints for each the return addresses as Go's runtime
// finds them. Then it spends that long in little functions, the vdso and the runtime's own stacks.
package main

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

var sink []byte

//go:noinline
func probe(name string) {
	callers := make([]uintptr, 64)

	syscall.Getppid()
	fmt.Print(name)
	for _, address := range callers[:runtime.Callers(2, callers)] {
		fmt.Printf(" %x", address)
	}
	fmt.Println()
}

//go:noinline
func descend(name string, depth int) {
	if depth > 0 {
		descend(name, depth-1)
	} else {
		probe(name)
	}
}

//go:noinline
func frameless(n int) int {
	for i := 0; i < 50; i++ {
		n = n*31 + i
	}
	return n
}

//go:noinline
func framed(n int) int {
	return frameless(n) + 1
}

//go:noinline
func churn(milliseconds int) {
	third := time.Duration(milliseconds) * time.Millisecond / 3
	start := time.Now()

	for time.Since(start) < third {
		for i := 0; i < 10000; i++ {
			framed(i)
		}
	}
	for time.Since(start) < 2*third {
	}
	for time.Since(start) < 3*third {
		sink = make([]byte, 1<<16)
		runtime.Gosched()
	}
}

func main() {
	milliseconds, _ := strconv.Atoi(os.Args[1])
	done := make(chan bool)

	descend("plain", 20)
	go func() {
		descend("goroutine", 3)
		churn(milliseconds)
		done <- true
	}()
	<-done
}
