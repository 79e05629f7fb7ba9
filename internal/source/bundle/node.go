package bundle

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/host"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/read"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// node is a node's folder, as the read.Client that the live readers run on.
type node struct {
	// name is the folder's: whatever was given to --nodes.
	name  string
	files folder
	// complete is set if the folder goes on to the services, which are collected last.
	complete bool
	ignored  config.Patterns

	// now is when it was collected, by its own clock.
	now  time.Time
	self *read.Identity
	view *state.TalosNode

	mu         sync.Mutex
	namespaces map[string]string
	damage     map[string]error
}

// damaged records a file that cannot be read, and returns the error to pass on.
func (n *node) damaged(file string, err error) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.damage[file] = fmt.Errorf("%s/%s: %w", n.name, file, err)
	return n.damage[file]
}

func (n *node) job(view *state.TalosNode) *read.Job {
	return &read.Job{Client: n, Node: view, Memory: read.MemoryAt(n.now), IgnoredControllers: n.ignored}
}

// readTime relies on machined, which logs each call that talosctl makes.
func (n *node) readTime() {
	for _, name := range []string{"machined.log", "apid.log", controllerLog, "dmesg.log"} {
		for _, file := range n.files[servicesFolder+name] {
			if n.now = lastTime(file); !n.now.IsZero() {
				return
			}
		}
	}
}

// identify takes what the node says of itself, and else what others say of its address.
func (n *node) identify(known []*state.TalosNode) {
	name, _ := read.Name(n)
	self, err := read.Self(n, name)
	if err != nil {
		self = &read.Identity{Nodename: name, ControlPlane: n.files.has(servicesFolder + "etcd.state")}
	}
	n.self = self

	var given []string
	if host.IsIP(n.name) {
		given = host.Append(nil, n.name)
	}
	other := &state.TalosNode{}
	if i := slices.IndexFunc(known, func(k *state.TalosNode) bool {
		return k.Name == cmp.Or(self.Name, n.name) || self.Name == "" && host.Overlap(k.Addresses, given)
	}); i >= 0 {
		other = known[i]
	}
	addresses := host.Append(nil, slices.Concat(self.KubeletIPs, other.Addresses, self.Addresses)...)
	// A fix goes the way that the bundle came, unless that was a VIP.
	if len(addresses) == 0 || host.Overlap(given, addresses) && !host.Overlap(given, []string{host.Of(self.ClusterEndpoint)}) {
		addresses = host.Append(given, addresses...)
	}
	n.view = &state.TalosNode{
		Name: cmp.Or(self.Name, other.Name, redact.Name(n.name)), Named: self.Name != "" || other.Named,
		Address: cmp.Or(addresses...), Addresses: addresses, Held: self.Addresses, Hostname: self.Hostname,
		ControlPlane: self.ControlPlane || err != nil && other.ControlPlane, SkipsRegistration: self.SkipRegistration,
		Liveness: state.Up, PolledAt: n.now,
	}
}

// readState makes the reads of a first poll.
func (n *node) readState() {
	v := n.view
	services, err := read.Services(n)
	v.Services = state.Outcome(services.Services, err)
	v.Version = state.Outcome(read.Version(n))
	v.Machine = state.Outcome(read.Machine(n, state.Machine{}))
	if v.ControlPlane {
		v.Etcd = read.Etcd(n, v)
		settings, _ := read.EtcdSettings(n)
		v.Etcd.MemberID, v.Etcd.QuotaBytes = settings.MemberID, settings.Quota
		if v.Etcd.MemberID == 0 {
			v.Etcd.MemberID = n.loggedID(ownID, "")
		}
	}
	readers := slices.DeleteFunc(slices.Clone(read.Readers), func(r *read.Reader) bool { return !r.Applies(v) })
	n.job(v).Run(readers)(v)
	for _, view := range v.Views() {
		if err := view.Err(); errors.Is(err, read.ErrMalformed) {
			_ = n.damaged(path.Clean(resourcesFolder), err)
		}
	}
	for i, pod := range v.StaticPods.Data {
		v.StaticPods.Data[i].Containers = n.containersOf(pod)
	}
}
