// Package apid reaches Talos nodes through endpoints, and tells a node that does
// not answer from an endpoint that does not.
package apid

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/host"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/read"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// maxLearned bounds the endpoints that are made from control planes' addresses.
const maxLearned = 16

// kubernetesWait is how long Kubernetes has to give an address for talos.default.
const kubernetesWait = 30 * time.Second

var errNoAddresses = errors.New("the endpoint is talos.default, and Kubernetes has not yet given a control plane's address")

// Pool is the endpoints, and whether any of them works. It is not safe for
// concurrent use, but its links are.
type Pool struct {
	opts              Options
	file              *talosconfig
	load              *load
	changed           func()
	started, reloaded time.Time

	credential *credential
	endpoints  []*endpoint
	// retired links finish the calls that they have, and are then closed.
	retired map[*Link]time.Time
	blind   error
	freshAt time.Time
}

// Options configures a Pool.
type Options struct {
	// Talosconfig is looked for as talosctl does if empty.
	Talosconfig, Context string
	// Endpoints and Nodes replace those of the talosconfig's context.
	Endpoints, Nodes  []string
	Interval, Timeout time.Duration
	Logger            *slog.Logger
}

// ErrNotConfigured means that no talosconfig was named, and none was found.
var ErrNotConfigured = errors.New("no talosconfig")

// NewPool checks the talosconfig, and dials nothing. changed is called after
// each probe of an endpoint.
func NewPool(opts Options, changed func()) (*Pool, error) {
	file, err := openTalosconfig(opts)
	if err != nil {
		return nil, err
	}
	return &Pool{opts: opts, file: file, load: newLoad(), changed: changed, blind: state.ErrNotRead, started: time.Now()}, nil
}

// Reload reads the talosconfig if that is due, and reports whether it changed.
// Only Update and Configured use what it changes.
func (p *Pool) Reload() bool {
	if time.Since(p.reloaded) < retryPeriod(p.opts) {
		return false
	}
	before, failedBefore := p.file.current, p.file.err != nil
	p.file.reload()
	switch p.reloaded = time.Now(); {
	case p.file.current != before:
		p.opts.Logger.Info("Loaded the talosconfig", "file", p.file.path)
	case p.file.err != nil && !failedBefore:
		p.opts.Logger.Warn("Keeping the last good talosconfig", "err", p.file.err)
	}
	return p.file.current != before
}

// Configured returns the nodes and the endpoints that the user named.
func (p *Pool) Configured() (nodes, endpoints []string) {
	c := cmp.Or(p.file.current, &credential{})
	return c.nodes, c.endpoints
}

// Blind says why no node can be looked at, or is nil.
func (p *Pool) Blind() error { return p.blind }

// Fill describes the endpoints and the credential.
func (p *Pool) Fill(t *state.Talos) {
	t.FreshAt = p.freshAt
	t.SetErr(p.blind)
	if c := p.credential; c != nil {
		t.Context, t.CredentialIssued, t.CredentialExpiry = c.context, c.issued, c.expiry
		t.ThroughOmni = c.omni != nil
	}
	for _, e := range p.endpoints {
		if !e.fallback || e.err == nil {
			t.Endpoints = append(t.Endpoints, state.Endpoint{Address: e.label(), Err: e.err})
		}
	}
}

// Links returns the working links that end at a node, and the best of any to ask.
func (p *Pool) Links() (links []*Link, best *Link) {
	for _, e := range p.endpoints {
		if e.link == nil {
			continue
		}
		if best == nil || best.refuses.Load() {
			best = e.link
		}
		// Omni is no node, and hands each call to a node of its choice.
		if p.credential.omni == nil {
			links = append(links, e.link)
		}
	}
	return links, best
}

// Identify records which machine a link ends at, and returns the host dialled.
func (p *Pool) Identify(l *Link, id *read.Identity) (dialled string) {
	l.refuses.Store(!id.ControlPlane)
	for _, e := range p.endpoints {
		if e.link == l {
			e.node, dialled = id.Name, host.Of(e.address)
		}
	}
	return dialled
}

// judge holds its verdict while an endpoint has yet to be tried, so that a
// failover does not show as a moment of blindness.
func (p *Pool) judge() {
	switch {
	case len(p.endpoints) == 0:
		p.setBlind(errNoAddresses)
	case p.Works():
		p.setBlind(nil)
	case !p.Untried():
		var reasons []string
		for _, e := range read.AtMost(p.endpoints, 3) {
			if errors.Is(e.err, state.ErrDenied) {
				p.setBlind(fmt.Errorf("%s refuses the credential, which needs the role os:reader: %w", e.label(), e.err))
				return
			}
			reasons = append(reasons, e.label()+": "+e.err.Error())
		}
		p.setBlind(fmt.Errorf("no Talos endpoint works: %s", strings.Join(reasons, "; ")))
	}
}

func (p *Pool) setBlind(err error) {
	switch first := errors.Is(p.blind, state.ErrNotRead); {
	case err != nil && (first || p.blind == nil):
		p.opts.Logger.Warn("Cannot look at Talos", "err", err)
	case err == nil && !first && p.blind != nil:
		p.opts.Logger.Info("Can look at Talos again")
	}
	p.blind = err
}

// Works reports whether any endpoint does.
func (p *Pool) Works() bool {
	return slices.ContainsFunc(p.endpoints, func(e *endpoint) bool { return e.link != nil })
}

// Untried reports whether an endpoint has yet to give its first outcome.
func (p *Pool) Untried() bool {
	return slices.ContainsFunc(p.endpoints, func(e *endpoint) bool { return errors.Is(e.err, state.ErrNotRead) })
}

// linksTo returns the links that can reach a node, its own first, and whether
// any other was left out because it does not forward.
func (p *Pool) linksTo(name string) (links []*Link, refused bool) {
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

// Close ends every connection.
func (p *Pool) Close() {
	for _, e := range p.endpoints {
		e.close()
	}
	for l := range p.retired {
		l.close()
	}
}
