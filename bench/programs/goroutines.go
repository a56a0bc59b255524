// Goroutines, channels, the collector, preemption by signal, a recovered fault and os/exec.
//
//	goroutines SIZE
package main

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"runtime"
	"sort"
	"strconv"
	"sync/atomic"
)

// The loop makes no call, so only a signal can stop it for the collector.
func spin(stop *int32, done chan<- bool) {
	intact := true
	for x := 2.0; atomic.LoadInt32(stop) == 0; x++ {
		intact = intact && math.Sqrt(x*x) == x
		if x > 1e6 {
			x = 2
		}
	}
	done <- intact
}

func preempt(times int) bool {
	var stop int32
	done := make(chan bool)
	go spin(&stop, done)
	for i := 0; i < times; i++ {
		runtime.GC()
	}
	atomic.StoreInt32(&stop, 1)
	return <-done
}

func work(seed int, results chan<- int) {
	counts := map[string]int{}
	for i := 0; i < 3000; i++ {
		counts[strconv.Itoa(i*seed%1009)]++
	}
	var keys []string
	for key := range counts {
		keys = append(keys, key)
	}
	sort.Strings(keys)
	results <- len(keys) + counts[keys[len(keys)/2]]
}

func fault(pointer *int) (value int, problem any) {
	defer func() { problem = recover() }()
	return *pointer, nil
}

func main() {
	size, _ := strconv.Atoi(os.Args[1])
	results := make(chan int)
	for seed := 1; seed <= 50*size; seed++ {
		go work(seed, results)
	}
	sum := 0
	for i := 0; i < 50*size; i++ {
		sum += <-results
	}
	fmt.Println(sum, preempt(1+size/10))
	fmt.Println(fault(nil))
	for i := 0; i <= size/10; i++ {
		output, err := exec.Command("echo", "child", strconv.Itoa(i)).Output()
		fmt.Printf("%v %s", err, output)
	}
}
