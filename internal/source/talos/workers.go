package talos

import (
	"sync"
	"time"
)

// waitersPerPlace bounds the jobs that have given up their place and still wait.
const waitersPerPlace = 16

// workerPool runs jobs in order, a few at a time. A job that outlasts
// slowAfter is waiting on a node that hangs, which costs nothing, so it gives up
// its place: otherwise a few hanging nodes would hold up all the rest.
type workerPool struct {
	places    int
	slowAfter time.Duration
	group     *sync.WaitGroup

	mu               sync.Mutex
	queue            []func()
	running, waiting int
}

func (p *workerPool) submit(job func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queue = append(p.queue, job)
	p.fill()
}

func (p *workerPool) fill() {
	for p.running < p.places && len(p.queue) > 0 {
		job := p.queue[0]
		p.queue[0], p.queue = nil, p.queue[1:]
		p.running++
		p.group.Go(func() { p.run(job) })
	}
}

func (p *workerPool) run(job func()) {
	counted := &p.running
	slow := time.AfterFunc(p.slowAfter, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if counted != nil && p.waiting < p.places*waitersPerPlace {
			p.running--
			p.waiting++
			counted = &p.waiting
			p.fill()
		}
	})
	job()
	slow.Stop()

	p.mu.Lock()
	defer p.mu.Unlock()
	*counted--
	counted = nil
	p.fill()
}

// backlog is how many jobs have not begun.
func (p *workerPool) backlog() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.queue)
}

// clear drops the jobs that have not begun.
func (p *workerPool) clear() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.queue = nil
}
