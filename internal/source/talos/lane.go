package talos

import (
	"sync"
	"time"
)

// waitersPerPlace bounds the jobs that have given up their place and still wait.
const waitersPerPlace = 16

// lane runs jobs in order, a few at a time. A job that outlasts the lane's
// patience is waiting on a node that hangs, which costs nothing, so it gives up
// its place: otherwise a few hanging nodes would hold up all the rest.
type lane struct {
	places   int
	patience time.Duration
	group    *sync.WaitGroup

	mu               sync.Mutex
	queue            []func()
	running, waiting int
}

func (l *lane) submit(job func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queue = append(l.queue, job)
	l.fill()
}

func (l *lane) fill() {
	for l.running < l.places && len(l.queue) > 0 {
		job := l.queue[0]
		l.queue[0], l.queue = nil, l.queue[1:]
		l.running++
		l.group.Go(func() { l.run(job) })
	}
}

func (l *lane) run(job func()) {
	counted := &l.running
	impatience := time.AfterFunc(l.patience, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if counted != nil && l.waiting < l.places*waitersPerPlace {
			l.running--
			l.waiting++
			counted = &l.waiting
			l.fill()
		}
	})
	job()
	impatience.Stop()

	l.mu.Lock()
	defer l.mu.Unlock()
	*counted--
	counted = nil
	l.fill()
}

// backlog is how many jobs have not begun.
func (l *lane) backlog() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.queue)
}

// clear drops the jobs that have not begun.
func (l *lane) clear() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queue = nil
}
