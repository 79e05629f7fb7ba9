package kube

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/route"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/logs"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const (
	// maxPodLogs is how many are read in a round. Pods that fail on many nodes
	// mostly do so for one reason.
	maxPodLogs = 20
	// These are in probe intervals.
	podLogRound, podLogDenial = 6, 60
)

// podLogs reads the logs that checks ask for. It is no input: few roles permit
// it, and its failure makes nothing blind.
type podLogs struct {
	mu       sync.Mutex
	requests []state.LogRequest
	// views is replaced, never changed.
	views state.Logs
}

// RequestLogs replaces the requests for logs of containers. It does not wait.
func (s *Source) RequestLogs(requests []state.LogRequest) {
	s.podLogs.mu.Lock()
	defer s.podLogs.mu.Unlock()
	s.podLogs.requests = slices.Clone(requests[:min(len(requests), maxPodLogs)])
}

// unread returns the requests that have no outcome yet, and the outcomes.
func (p *podLogs) unread() ([]state.LogRequest, state.Logs) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.requests), func(request state.LogRequest) bool {
		_, read := p.views[request]
		return read
	}), p.views
}

func (p *podLogs) run(ctx context.Context, router *route.Router) {
	var (
		roundAt, deniedAt time.Time
		// spare bounds the reads between rounds, however often the requests change.
		spare int
	)
	for route.Sleep(ctx, 50*time.Millisecond) {
		due, views := p.unread()
		if time.Since(roundAt) >= podLogRound*router.ProbeInterval {
			p.mu.Lock()
			due, roundAt, spare = p.requests, time.Now(), 2*maxPodLogs
			p.mu.Unlock()
			views = maps.Clone(views)
			maps.DeleteFunc(views, func(request state.LogRequest, _ state.View[[]cause.Line]) bool { return !slices.Contains(due, request) })
		} else if len(due) == 0 {
			continue
		}
		outcomes := make([]state.View[[]cause.Line], len(due))
		var reads sync.WaitGroup
		for i, request := range due {
			read := func() { outcomes[i] = state.Outcome(readPodLog(ctx, router, request)) }
			switch spare--; {
			case time.Since(deniedAt) < podLogDenial*router.ProbeInterval:
				outcomes[i].SetErr(state.ErrDenied)
			case spare < 0:
			case i > 0:
				reads.Go(read)
			default:
				// One refusal stands for all.
				if read(); errors.Is(outcomes[i].Err(), state.ErrDenied) {
					deniedAt = time.Now()
				}
			}
		}
		reads.Wait()
		next := state.Logs{}
		maps.Copy(next, views)
		for i, request := range due {
			next[request] = outcomes[i]
		}
		p.mu.Lock()
		p.views = next
		p.mu.Unlock()
	}
}

func readPodLog(ctx context.Context, router *route.Router, request state.LogRequest) ([]cause.Line, error) {
	session, log := router.Session(ctx), request.Log
	if session == nil {
		return nil, ctx.Err()
	}
	var text []byte
	read := func(previous bool) error {
		return session.Do(ctx, func(ctx context.Context, c *client.Conn) (err error) {
			text, err = c.PodLog(ctx, log.Namespace, log.Pod, &corev1.PodLogOptions{
				Container: log.Name, Previous: previous, Timestamps: true, TailLines: new(int64(cmp.Or(request.Query.Lines, state.DefaultLogLines))),
			})
			return err
		})
	}
	// In place of a run that it has removed, the kubelet sends a line with no time.
	isLog := func() bool { return cause.Fits(text, "0000-") }
	previous := log.Kind == state.OfExitedContainer
	err := read(previous)
	if previous && (client.StatusCode(err) == http.StatusBadRequest || err == nil && !isLog()) {
		// A run that has only just ended is not the previous one yet.
		err = read(false)
	}
	switch {
	case client.StatusCode(err) == http.StatusForbidden:
		return nil, state.ErrDenied
	case err != nil:
		return nil, client.Failure("read the log of "+log.Pod, err)
	case !isLog():
		return nil, nil
	}
	kept, err := logs.Scan(bytes.NewReader(text), time.Time{}, request.Query)
	return kept[request.Query], err
}
