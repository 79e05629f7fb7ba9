package apid

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/host"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/read"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Update brings the endpoints up to date, and reports whether one began to work.
// controlPlanes has the addresses of each, the likeliest first.
func (p *Pool) Update(now time.Time, controlPlanes [][]string, noKubernetes bool) (revived bool) {
	file := p.file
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

	configured := p.configured(now, controlPlanes, noKubernetes)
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
		wanted = p.find(endpointsOf(controlPlanes, true), wanted, true)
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
func (p *Pool) configured(now time.Time, controlPlanes [][]string, noKubernetes bool) []string {
	var addresses []string
	for _, address := range p.credential.endpoints {
		if !isServiceName(host.Of(address)) {
			addresses = append(addresses, address)
		} else if learned := endpointsOf(controlPlanes, false); len(learned) > 0 {
			addresses = append(addresses, learned...)
		} else if noKubernetes || now.Sub(p.started) > max(p.opts.Interval, kubernetesWait) {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

// find adds the endpoint of each address to list, once.
func (p *Pool) find(addresses []string, list []*endpoint, fallback bool) []*endpoint {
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
		anyFailed = anyFailed || errors.Is(e.err, ErrNoAnswer)
	}
	return anyFailed
}

func (p *Pool) keep(now time.Time, wanted []*endpoint) {
	for _, e := range p.endpoints {
		if !slices.Contains(wanted, e) {
			p.retire(now, e.link)
			p.retire(now, e.next)
		}
	}
	p.endpoints = wanted
}

func (p *Pool) retire(now time.Time, l *Link) {
	if l == nil {
		return
	}
	if p.retired == nil {
		p.retired = map[*Link]time.Time{}
	}
	p.retired[l] = now
}

// update takes in the outcomes of probes, and reports whether e began to work.
func (p *Pool) update(now time.Time, e *endpoint) (revived bool) {
	if e.next != nil {
		if answeredAt, err := e.next.state(); err != nil || !answeredAt.IsZero() {
			p.retire(now, e.link)
			e.link, e.next = e.next, nil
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
func (p *Pool) redial(now time.Time, e *endpoint) {
	p.retire(now, e.next)
	conn, err := dial(e.address, p.credential, p.opts, p.load)
	if err != nil {
		e.next, e.err, e.retryAt = nil, err, now.Add(retryPeriod(p.opts))
		return
	}
	e.next = &Link{conn: conn, timeout: p.opts.Timeout, changed: p.changed}
	e.next.refresh(0)
}

// endpointsOf returns the address that each control plane is called at, followed,
// if asked, by their others.
func endpointsOf(controlPlanes [][]string, others bool) []string {
	var first, rest []string
	for _, addresses := range controlPlanes {
		for i, address := range addresses {
			if i == 0 {
				first = append(first, apidAddress(address))
			} else if others {
				rest = append(rest, apidAddress(address))
			}
		}
	}
	return read.AtMost(append(first, rest...), maxLearned)
}
