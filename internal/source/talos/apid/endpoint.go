package apid

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/host"
)

// Link is one connection to an endpoint. It is given up at its first failed
// probe: a connection to a host that has vanished can stay open for minutes.
type Link struct {
	conn    *grpc.ClientConn
	timeout time.Duration
	// changed is called after a probe, with no lock held.
	changed func()
	// refuses is set once it has declined to forward, as a worker does.
	refuses atomic.Bool

	// Survey is for the owner of the Pool, and starts afresh with each link.
	Survey struct {
		At      time.Time
		Running bool
	}

	mu sync.Mutex
	// provenFrom is when the latest call that was answered began, and
	// answeredAt when the latest answer came.
	provenFrom, answeredAt time.Time
	err                    error
	// probing is closed when the probe in flight ends.
	probing chan struct{}
}

func (l *Link) answered(began time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.answeredAt = time.Now()
	if began.After(l.provenFrom) {
		l.provenFrom = began
	}
}

// state gives a zero time and no error until the first probe ends.
func (l *Link) state() (answeredAt time.Time, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.answeredAt, l.err
}

// worksSince reports whether the endpoint has answered a call begun at or after
// the given time, and makes one if need be. Callers share a probe.
func (l *Link) worksSince(ctx context.Context, since time.Time) bool {
	for {
		l.mu.Lock()
		if l.err != nil || !l.provenFrom.Before(since) {
			defer l.mu.Unlock()
			return l.err == nil
		}
		done := l.startProbe()
		l.mu.Unlock()
		select {
		case <-done:
		case <-ctx.Done():
			return false
		}
	}
}

// refresh probes an endpoint that has been quiet for the given time.
func (l *Link) refresh(quiet time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err == nil && time.Since(l.answeredAt) >= quiet {
		l.startProbe()
	}
}

func (l *Link) startProbe() <-chan struct{} {
	if l.probing == nil {
		l.probing = make(chan struct{})
		go l.probe()
	}
	return l.probing
}

// probe names no node, so that the endpoint answers for itself. It outlives the
// caller that asked for it, and ends with the connection.
func (l *Link) probe() {
	ctx, cancel := context.WithTimeout(context.Background(), l.timeout)
	defer cancel()
	began := time.Now()
	_, err := machine.NewMachineServiceClient(l.conn).Version(ctx, &emptypb.Empty{})
	if err == nil {
		l.answered(began)
	}

	l.mu.Lock()
	l.err = describe(err, l.timeout)
	close(l.probing)
	l.probing = nil
	l.mu.Unlock()
	if err != nil {
		l.close()
	}
	l.changed()
}

// close also ends the calls in flight, which can then try another endpoint.
func (l *Link) close() {
	_ = l.conn.Close() // Fails only when it is closed already.
}

// endpoint is an address to dial, and what came of it.
type endpoint struct {
	address  string
	fallback bool
	// link is the connection that works, and next the one being tried.
	link, next *Link
	// err is ErrNotRead until the first attempt ends.
	err     error
	retryAt time.Time

	// node is the name of the machine that answered here last.
	node string
}

// label is the address as people write it.
func (e *endpoint) label() string {
	if name := host.Of(e.address); e.address == apidAddress(name) {
		return name
	}
	return e.address
}

func (e *endpoint) close() {
	for _, l := range []*Link{e.link, e.next} {
		if l != nil {
			l.close()
		}
	}
}
