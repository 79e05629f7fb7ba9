package talos

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// maxLearned bounds the endpoints that are made from control planes' addresses.
const maxLearned = 16

var errNoAddresses = errors.New("the endpoint is talos.default, and Kubernetes has not yet given a control plane's address")

// pool is the endpoints, and whether any of them works. Source.mu guards it.
type pool struct {
	opts    Options
	load    *load
	changed func()
	started time.Time

	credential *credential
	endpoints  []*endpoint
	// retired links finish the calls that they have, and are then closed.
	retired map[*link]time.Time
	blind   error
	freshAt time.Time
}

// tend brings the endpoints up to date, and reports whether one began to work.
func (p *pool) tend(now time.Time, file *talosconfig, r *roster, noKubernetes bool) (revived bool) {
	for l, at := range p.retired {
		if now.Sub(at) > 3*p.opts.Timeout {
			l.close()
			delete(p.retired, l)
		}
	}
	if file.current == nil {
		p.setBlind(file.err)
		return false
	}
	rotated := file.current != p.credential
	p.credential = file.current

	configured := p.configured(now, r, noKubernetes)
	if err := p.credential.unusable(now); err != nil {
		p.keep(now, nil)
		for _, address := range configured {
			p.endpoints = append(p.endpoints, &endpoint{address: address, err: err})
		}
		if file.err != nil {
			err = fmt.Errorf("%w, and cannot be replaced: %w", err, file.err)
		}
		p.setBlind(err)
		return false
	}

	for _, e := range p.endpoints {
		revived = p.update(now, e) || revived
	}
	wanted := p.find(configured, nil, false)
	if p.credential.omni == nil && needFallback(wanted) {
		wanted = p.find(r.controlPlaneEndpoints(true), wanted, true)
	}
	p.keep(now, wanted)
	for _, e := range p.endpoints {
		if rotated || e.link == nil && e.next == nil && !now.Before(e.retryAt) {
			p.redial(now, e)
		}
	}
	p.judge()
	return revived
}

// configured replaces talos.default. It is dialled itself only when there is no
// other hope of an address.
func (p *pool) configured(now time.Time, r *roster, noKubernetes bool) []string {
	var addresses []string
	for _, address := range p.credential.endpoints {
		if !isServiceName(hostOf(address)) {
			addresses = append(addresses, address)
		} else if learned := r.controlPlaneEndpoints(false); len(learned) > 0 {
			addresses = append(addresses, learned...)
		} else if noKubernetes || now.Sub(p.started) > max(p.opts.Interval, DefaultInterval) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// find adds the endpoint of each address to list, once.
func (p *pool) find(addresses []string, list []*endpoint, fallback bool) []*endpoint {
	for _, address := range addresses {
		is := func(e *endpoint) bool { return e.address == address }
		if slices.ContainsFunc(list, is) {
			continue
		}
		e := &endpoint{address: address, err: state.ErrNotRead}
		if i := slices.IndexFunc(p.endpoints, is); i >= 0 {
			e = p.endpoints[i]
		}
		e.fallback = fallback
		list = append(list, e)
	}
	return list
}

// needFallback is true once endpoints have failed and none that forwards is left.
func needFallback(configured []*endpoint) bool {
	anyFailed := false
	for _, e := range configured {
		if errors.Is(e.err, state.ErrNotRead) || e.link != nil && !e.link.refuses.Load() {
			return false
		}
		anyFailed = anyFailed || errors.Is(e.err, errNoAnswer)
	}
	return anyFailed
}

func (p *pool) keep(now time.Time, wanted []*endpoint) {
	for _, e := range p.endpoints {
		if !slices.Contains(wanted, e) {
			p.retire(now, e.link)
			p.retire(now, e.next)
		}
	}
	p.endpoints = wanted
}

func (p *pool) retire(now time.Time, l *link) {
	if l == nil {
		return
	}
	if p.retired == nil {
		p.retired = map[*link]time.Time{}
	}
	p.retired[l] = now
}

// update takes in the outcomes of probes, and reports whether e began to work.
func (p *pool) update(now time.Time, e *endpoint) (revived bool) {
	if e.next != nil {
		if answeredAt, err := e.next.state(); err != nil || !answeredAt.IsZero() {
			p.retire(now, e.link)
			e.link, e.next, e.surveyAt = e.next, nil, time.Time{}
			e.retryAt = now.Add(retryPeriod(p.opts))
			revived = err == nil
		}
	}
	if e.link == nil {
		return false
	}
	answeredAt, err := e.link.state()
	if answeredAt.After(p.freshAt) {
		p.freshAt = answeredAt
	}
	if err != nil && (e.err == nil || errors.Is(e.err, state.ErrNotRead)) && !e.fallback {
		p.opts.Logger.Warn("A Talos endpoint does not work", "endpoint", e.label(), "err", err)
	}
	if e.err = err; err != nil {
		e.link = nil
		return false
	}
	e.link.refresh(p.opts.Interval / 2)
	return revived
}

// redial leaves a working link in use until the new one has been probed.
func (p *pool) redial(now time.Time, e *endpoint) {
	p.retire(now, e.next)
	conn, err := dial(e.address, p.credential, p.opts, p.load)
	if err != nil {
		e.next, e.err, e.retryAt = nil, err, now.Add(retryPeriod(p.opts))
		return
	}
	e.next = &link{conn: conn, timeout: p.opts.Timeout, changed: p.changed}
	e.next.refresh(0)
}

// judge holds its verdict while an endpoint has yet to be tried, so that a
// failover does not show as a moment of blindness.
func (p *pool) judge() {
	switch {
	case len(p.endpoints) == 0:
		p.setBlind(errNoAddresses)
	case p.works():
		p.setBlind(nil)
	case !p.untried():
		var reasons []string
		for _, e := range atMost(p.endpoints, 3) {
			if errors.Is(e.err, state.ErrDenied) {
				p.setBlind(fmt.Errorf("%s refuses the credential, which needs the role os:reader: %w", e.label(), e.err))
				return
			}
			reasons = append(reasons, e.label()+": "+e.err.Error())
		}
		p.setBlind(fmt.Errorf("no Talos endpoint works: %s", strings.Join(reasons, "; ")))
	}
}

func (p *pool) setBlind(err error) {
	switch first := errors.Is(p.blind, state.ErrNotRead); {
	case err != nil && (first || p.blind == nil):
		p.opts.Logger.Warn("Cannot look at Talos", "err", err)
	case err == nil && !first && p.blind != nil:
		p.opts.Logger.Info("Can look at Talos again")
	}
	p.blind = err
}

func (p *pool) works() bool {
	return slices.ContainsFunc(p.endpoints, func(e *endpoint) bool { return e.link != nil })
}

func (p *pool) untried() bool {
	return slices.ContainsFunc(p.endpoints, func(e *endpoint) bool { return errors.Is(e.err, state.ErrNotRead) })
}

// linksTo returns the links that can reach a node, its own first, and whether
// any other was left out because it does not forward.
func (p *pool) linksTo(name string) (links []*link, refused bool) {
	for _, e := range p.endpoints {
		switch {
		case e.link == nil:
		case e.node == name && name != "":
			links = slices.Insert(links, 0, e.link)
		case e.link.refuses.Load():
			refused = true
		default:
			links = append(links, e.link)
		}
	}
	return links, refused
}

func (p *pool) views() []state.Endpoint {
	var views []state.Endpoint
	for _, e := range p.endpoints {
		if !e.fallback || e.err == nil {
			views = append(views, state.Endpoint{Address: e.label(), Err: e.err})
		}
	}
	return views
}

func (p *pool) close() {
	for _, e := range p.endpoints {
		e.close()
	}
	for l := range p.retired {
		l.close()
	}
}
