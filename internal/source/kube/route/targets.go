package route

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/kube/client"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// probes are the servers that are asked for /readyz.
type probes struct {
	configured *target
	// endpoint is nil if none is known, and configured if that is its address.
	endpoint *target
	// instances are sorted by address.
	instances []*target
	// learned is set once the instances have been looked for.
	learned, firstRoundDone bool
}

func (p *probes) all() []*target {
	all := append([]*target{p.configured}, p.instances...)
	if p.endpoint != nil && p.endpoint != p.configured {
		all = append(all, p.endpoint)
	}
	return all
}

func (p *probes) allProbed() bool {
	return p.learned && !slices.ContainsFunc(p.all(), func(t *target) bool { return t.latest == nil })
}

func (p *probes) noteFirstRound() { p.firstRoundDone = p.firstRoundDone || p.allProbed() }

func (p *probes) anyInstanceAnswered() bool {
	return slices.ContainsFunc(p.instances, func(t *target) bool { return t.everAnswered })
}

func (p *probes) pollNow() {
	for _, t := range p.all() {
		select {
		case t.wake <- struct{}{}:
		default:
		}
	}
}

// Learn brings the probed servers up to date, and reports whether each has been
// probed. The endpoint is a host:port, or empty. The cluster is nil while it is being read.
func (r *Router) Learn(endpoint string, cluster *Cluster) (probed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.running == nil {
		return false
	}
	r.learnEndpoint(endpoint)
	if cluster == nil {
		return false
	}
	p := &r.probes
	r.learnInstances(cluster)
	if p.learned = true; !p.firstRoundDone {
		p.noteFirstRound()
		r.broadcast()
	}
	return p.allProbed()
}

func (r *Router) learnEndpoint(address string) {
	p := &r.probes
	if p.endpoint != nil && p.endpoint.Address == address {
		return
	}
	if p.endpoint != nil && p.endpoint != p.configured {
		p.endpoint.stop()
	}
	switch address {
	case "":
		p.endpoint = nil
	case p.configured.Address:
		p.endpoint = p.configured
	default:
		p.endpoint = r.startProbing(client.Server{Address: address, Learned: true})
	}
}

func (r *Router) learnInstances(cluster *Cluster) {
	p, now := &r.probes, time.Now()
	previous := p.instances
	p.instances = nil
	for _, found := range cluster.instances(previous, now.Add(-30*r.ProbeInterval)) {
		var t *target
		if i := slices.IndexFunc(previous, func(t *target) bool { return t.Address == found.address }); i >= 0 {
			t = previous[i]
		} else {
			t = r.startProbing(client.Instance(found.address))
		}
		t.node, t.hadNode, t.advertised = found.node, t.hadNode || found.node != "", found.listed && cluster.AdvertisedFresh
		if found.listed {
			t.listedAt = now
		}
		p.instances = append(p.instances, t)
	}
	for _, t := range previous {
		if !slices.Contains(p.instances, t) {
			t.stop()
		}
	}
	slices.SortFunc(p.instances, func(a, b *target) int { return cmp.Compare(a.Address, b.Address) })
}

// Probes returns the latest answers, which are unread until the first round is over.
func (r *Router) Probes() (view state.View[state.APIServerProbes]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	p := &r.probes
	if !p.firstRoundDone {
		return view
	}
	view = state.Outcome(state.APIServerProbes{Configured: p.configured.view()}, p.credentialError())
	view.FreshAt = p.configured.latest.asked
	if p.endpoint != nil && p.endpoint.latest != nil {
		view.Data.Endpoint = new(p.endpoint.view())
	}
	for _, t := range p.instances {
		if t.latest != nil {
			view.Data.Instances = append(view.Data.Instances, t.view())
		}
	}
	return view
}

// credentialError is set when the probes say nothing of the servers.
func (p *probes) credentialError() (err error) {
	for _, t := range p.all() {
		if t.latest == nil || t.latest.err != nil {
			continue
		}
		if errors.Is(t.latest.undecided, client.ErrPlugin) {
			return t.latest.undecided
		}
		if code := client.StatusCode(t.latest.undecided); code != http.StatusUnauthorized && code != http.StatusForbidden {
			return nil
		}
		err = fmt.Errorf("every API server that answers refuses the credential: %w", t.latest.undecided)
	}
	return err
}
