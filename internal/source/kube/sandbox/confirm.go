package sandbox

import (
	"context"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/route"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/store"
)

const (
	// maxConfirmed is as many as can be read again in time at checksPerInterval.
	maxConfirmed      = 50
	checksPerInterval = 30
	concurrentChecks  = 4
)

// A check is one read of a pod.
type check struct {
	uid   types.UID
	query client.Query
}

// Confirm reads the pods that only an event points to, until ctx ends: one that
// loses its sandbox while the kubelet keeps running also keeps its IP. The pace
// drops as the server slows, and stops while it sheds load.
func (t *Tracker) Confirm(ctx context.Context, feeds ...*store.Feed) {
	r := t.router
	for !store.Settled(feeds...) && route.Sleep(ctx, 20*time.Millisecond) {
	}
	limiter := rate.NewLimiter(rate.Every(r.ProbeInterval/checksPerInterval), checksPerInterval)
	for session := r.Session(ctx); session != nil; session = r.Session(ctx) {
		began, rest := time.Now(), r.Tick()
		// A 429 at start-up must not leave `check` without its first batch.
		if throttled := t.Confirmed() && r.ThrottledWithin(3*r.ProbeInterval); !throttled && store.Freshness(feeds...).Fresh() {
			batch := t.dueChecks()
			batch = batch[:min(len(batch), int(limiter.Tokens()))]
			limiter.AllowN(time.Now(), len(batch))
			if err := t.runChecks(ctx, session, batch); err != nil && ctx.Err() == nil {
				r.Logger.Debug("Could not read a stuck pod", "err", client.Failure("", err))
				rest = max(r.ProbeInterval, client.RetryAfter(err))
			}
		}
		t.locked(func() { t.firstChecksDone = true })
		route.Sleep(ctx, max(rest, min(10*time.Since(began), 6*r.ProbeInterval)))
	}
}

// Confirmed reports whether the first batch of reads is over.
func (t *Tracker) Confirmed() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.firstChecksDone
}

// dueChecks has the confirmed pods first, and then one of each node, so that a
// crowded node cannot keep the others unexplained.
func (t *Tracker) dueChecks() []check {
	r := t.router
	interval, clusterNow, now := 2*r.ProbeInterval, r.ClusterTime(time.Now()), time.Now()
	var repeats, firsts, others []check
	room, served := maxConfirmed, map[string]bool{}
	t.mu.Lock()
	defer t.mu.Unlock()
	for uid, p := range t.pods {
		if p.selected {
			continue
		}
		age := now.Sub(p.checkedAt)
		due := check{uid, client.Query{Resource: Pods, Namespace: p.namespace, Name: p.name}}
		// The pod's own watch may be about to bring it.
		early := t.firstChecksDone && now.Sub(p.seen) < r.Tick()
		switch {
		case p.confirmed && age > 6*interval:
			p.confirmed, t.listed, t.view = false, nil, nil
		case p.confirmed:
			if room--; age > interval {
				repeats = append(repeats, due)
			}
		case p.ended || early || age <= interval || !p.seen.After(p.checkedAt) || !p.failedWithin(recentFailure, clusterNow):
		case !served[p.spec.Value().node]:
			firsts, served[p.spec.Value().node] = append(firsts, due), true
		case len(others) < maxConfirmed:
			others = append(others, due)
		}
	}
	fresh := slices.Concat(firsts, others)
	return append(repeats, fresh[:min(len(fresh), room)]...)
}

// runChecks starts no read after one has failed, or after Timeout.
func (t *Tracker) runChecks(ctx context.Context, session *route.Session, batch []check) error {
	began := time.Now()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentChecks)
	for _, one := range batch {
		group.Go(func() error {
			if ctx.Err() != nil || time.Since(began) > t.router.Timeout {
				return nil
			}
			return session.Do(ctx, func(ctx context.Context, c *client.Conn) error { return t.check(ctx, c, one) })
		})
	}
	return group.Wait()
}

func (t *Tracker) check(ctx context.Context, c *client.Conn, one check) error {
	asked := time.Now()
	answer, err := c.Get(ctx, &one.query)
	if err != nil && client.StatusCode(err) != http.StatusNotFound {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	p := t.pods[one.uid]
	if p == nil || p.checkedAt.After(asked) {
		return nil
	}
	if object, found := answer.(*corev1.Pod); err == nil && found && kubeletUID(object) == one.uid {
		t.setStatus(object)
		p.confirmed = isStuck(object) && p.failing()
	} else {
		p.confirmed, p.ended, t.listed, t.view = false, true, nil, nil
	}
	p.checkedAt = asked
	return nil
}
