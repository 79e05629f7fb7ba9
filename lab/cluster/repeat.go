package cluster

import (
	"context"
	"maps"
	"slices"
	"time"
)

// Repeat does work at an interval, until StopRepeating is given the same name
// or the cluster closes. Errors are expected, since faults take the API server
// away, and the next turn tries again.
func (c *Cluster) Repeat(name string, interval time.Duration, work func(context.Context) error) {
	c.StopRepeating(name)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	c.mu.Lock()
	c.tasks[name] = func() { cancel(); <-done }
	c.mu.Unlock()
	go func() {
		defer close(done)
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(interval):
			}
			turn, endTurn := context.WithTimeout(ctx, 10*time.Second)
			_ = work(turn)
			endTurn()
		}
	}()
}

// StopRepeating ends what Repeat began, and waits for its last turn.
func (c *Cluster) StopRepeating(name string) {
	c.mu.Lock()
	stop := c.tasks[name]
	delete(c.tasks, name)
	c.mu.Unlock()
	if stop != nil {
		stop()
	}
}

func (c *Cluster) stopTasks() {
	c.mu.Lock()
	names := slices.Collect(maps.Keys(c.tasks))
	c.mu.Unlock()
	for _, name := range names {
		c.StopRepeating(name)
	}
}
