package main

import (
	"fmt"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// The garbage collector works to stay below memoryTarget, and memoryCap is
// several times what the largest real input needs.
const (
	memoryTarget = 180 << 20
	memoryCap    = 384 << 20
)

// withinMemory gives up on work, which the caller must then end by exiting, once
// it holds more than limit. A small file can decode to a great deal.
func withinMemory(limit uint64, work func() error) error {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(min(debug.SetMemoryLimit(-1), memoryTarget)))
	done := make(chan error, 1)
	go func() { done <- work() }()
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	for tick := time.Tick(10 * time.Millisecond); ; {
		select {
		case err := <-done:
			return err
		case <-tick:
			if metrics.Read(heap); heap[0].Value.Uint64() > limit {
				return fmt.Errorf("the input is too large: reading it takes more than %d MiB of memory", limit>>20)
			}
		}
	}
}
