package talossource

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
	"github.com/taloshealthexporter/talos-health-exporter/lab/loopback"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

const (
	interval   = 400 * time.Millisecond
	timeout    = 1500 * time.Millisecond
	longEnough = 30 * time.Second

	// Hosts of the lab's network.
	controlPlaneHosts = 100
	workerHosts       = 110
	vipHost           = 200
	spareHost         = 210
)

// lab is a stand-in cluster of cp1 to cp3, w1 and w2, and a source that polls it.
type lab struct {
	*testing.T
	*standin.Cluster
	*talos.Source
	network *loopback.Network
	path    string
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// emptyLab has no nodes yet.
func emptyLab(t *testing.T, configure func(*lab, *standin.Config)) *lab {
	t.Helper()
	network, err := loopback.NewNetwork()
	must(t, err)
	t.Cleanup(func() { must(t, network.Close()) })
	l := &lab{T: t, network: network, path: filepath.Join(t.TempDir(), "talosconfig")}
	config := standin.Config{EtcdCheckInterval: interval, EtcdCheckTimeout: timeout}
	if configure != nil {
		configure(l, &config)
	}
	l.Cluster, err = standin.New(config)
	must(t, err)
	t.Cleanup(l.Close)
	return l
}

func newLab(t *testing.T, configure func(*lab, *standin.Config)) *lab {
	t.Helper()
	l := emptyLab(t, configure)
	for i := range byte(3) {
		n := l.add(standin.NodeConfig{Name: fmt.Sprint("cp", i+1), ControlPlane: true, Addresses: l.addresses(controlPlaneHosts + i)})
		// This brings the static pods. The calls to etcd itself hang.
		n.SetService("etcd", standin.Service{State: standin.StateRunning, Health: standin.Healthy})
	}
	for i := range byte(2) {
		l.add(standin.NodeConfig{Name: fmt.Sprint("w", i+1), Listen: true, Addresses: l.addresses(workerHosts + i)})
	}
	l.writeTalosconfig(standin.Credential{})
	return l
}

func withDiscovery(_ *lab, config *standin.Config) { config.Discovery = true }

func (l *lab) add(config standin.NodeConfig) *standin.Node {
	l.Helper()
	n, err := l.AddNode(config)
	must(l, err)
	return n
}

func (l *lab) addresses(hosts ...byte) []netip.Addr {
	var addresses []netip.Addr
	for _, host := range hosts {
		addresses = append(addresses, l.network.Addr(host))
	}
	return addresses
}

func (l *lab) address(name string) string { return l.Node(name).Address().String() }

func (l *lab) setAPID(apid standin.APIDState, names ...string) {
	l.Helper()
	for _, name := range names {
		must(l, l.Node(name).SetAPID(apid))
	}
}

// writeTalosconfig swaps a symbolic link, as the kubelet does.
func (l *lab) writeTalosconfig(credential standin.Credential) []byte {
	l.Helper()
	text, err := l.Talosconfig(credential)
	must(l, err)
	target := filepath.Join(l.TempDir(), "config")
	must(l, os.WriteFile(target, text, 0o600))
	must(l, os.Symlink(target, l.path+".new"))
	must(l, os.Rename(l.path+".new", l.path))
	return text
}

func ofKubelet(query state.LogQuery) state.LogRequest {
	return state.LogRequest{Log: state.ServiceLog("kubelet"), Query: &query}
}

var (
	rejections = ofKubelet(state.LogQuery{Match: cause.StaticPodsRejected.Match, Keep: state.KeepLatest(1), Lines: state.WholeLog})
	refusals   = ofKubelet(state.LogQuery{Match: cause.MirrorRefused.Match, Keep: state.KeepLatest(8), Window: 5 * time.Minute})
	sandboxes  = ofKubelet(state.LogQuery{Match: cause.SandboxFailed.Match, Keep: state.KeepLatest(8), Window: 5 * time.Minute, Lines: 100})
)

// kubernetes is what a Kubernetes API that has every node would say.
func (l *lab) kubernetes(logs ...string) talos.Requests {
	requests := talos.Requests{NodesFresh: true, Logs: state.LogRequests{}}
	for _, n := range l.Nodes() {
		requests.Nodes = append(requests.Nodes, talos.KubeNode{Name: n.Name(), Addresses: []string{n.Address().String()}, ControlPlane: n.ControlPlane()})
	}
	for _, name := range logs {
		requests.Logs[name] = []state.LogRequest{rejections, refusals, sandboxes}
	}
	return requests
}

var withoutEtcd = slices.DeleteFunc(slices.Clone(state.TalosInputs), func(input state.Input) bool { return input == state.EtcdMembers })

// start runs a source until the test ends, and returns what it settles on.
func (l *lab) start(requests talos.Requests, changes ...func(*talos.Options)) *state.Talos {
	l.Helper()
	opts := talos.Options{Talosconfig: l.path, Inputs: withoutEtcd, Interval: interval, SlowInterval: time.Hour, Timeout: timeout}
	opts.IgnoredControllers = []string{"runtime.KernelParamSpecController", "runtime.KmsgLogDeliveryController"}
	for _, change := range changes {
		change(&opts)
	}
	source, err := talos.New(opts)
	must(l, err)
	l.Source = source
	source.Request(requests)
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() { defer close(stopped); source.Run(ctx) }()
	l.Cleanup(func() { cancel(); <-stopped })
	return l.settle()
}

func (l *lab) settle() *state.Talos {
	l.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), 2*longEnough)
	defer cancel()
	if err := l.Settled(ctx); err != nil {
		l.Fatalf("not settled, at %s", summary(l.Snapshot()))
	}
	return l.Snapshot()
}

func (l *lab) await(what string, holds func(*state.Talos) bool) *state.Talos {
	l.Helper()
	for deadline := time.Now().Add(longEnough); ; time.Sleep(5 * time.Millisecond) {
		snapshot := l.Snapshot()
		if holds(snapshot) {
			return snapshot
		}
		if time.Now().After(deadline) {
			l.Fatalf("waited in vain for %s, at %s (%v)", what, summary(snapshot), snapshot.Err())
		}
	}
}

func (l *lab) awaitNode(name, what string, holds func(*state.TalosNode) bool) *state.TalosNode {
	l.Helper()
	return find(l.await(name+": "+what, func(s *state.Talos) bool { return holds(find(s, name)) }), name)
}

// awaitSummary also fails if a node is Down on the way that is not so at the end,
// and was not at the start.
func (l *lab) awaitSummary(want string) *state.Talos {
	l.Helper()
	allowed := strings.Fields(want + " " + summary(l.Snapshot()))
	return l.await(want, func(s *state.Talos) bool {
		for _, n := range s.Nodes {
			if n.Liveness == state.Down && !slices.Contains(allowed, n.Name+":down") && l.Node(n.Name) != nil {
				l.Fatalf("%s is down on the way to %s: %v", n.Name, want, n.Err)
			}
		}
		return summary(s) == want
	})
}

// holds checks the summary until every node that can be has been polled a few
// times more.
func (l *lab) holds(want string) {
	l.Helper()
	until := time.Now().Add(3 * interval)
	l.await("further polls", func(s *state.Talos) bool {
		wantSummary(l, s, want)
		return !slices.ContainsFunc(s.Nodes, func(n *state.TalosNode) bool { return n.PolledAt.Before(until) })
	})
}

func wantSummary(t testing.TB, s *state.Talos, want string) {
	t.Helper()
	if got := summary(s); got != want {
		for _, n := range s.Nodes {
			t.Log(n.Name, n.Err)
		}
		t.Fatalf("got %q (%v), want %q", got, s.Err(), want)
	}
}

const allUp = "cp1 cp2 cp3 w1 w2"

func summary(s *state.Talos) string {
	var words []string
	if s.Err() != nil {
		words = append(words, "blind")
	}
	for _, n := range s.Nodes {
		words = append(words, n.Name+map[state.Liveness]string{state.Down: ":down", state.Unchecked: ":unchecked"}[n.Liveness])
	}
	return strings.Join(words, " ")
}

// find returns an empty node if there is none by that name.
func find(s *state.Talos, name string) *state.TalosNode {
	if i := slices.IndexFunc(s.Nodes, func(n *state.TalosNode) bool { return n.Name == name }); i >= 0 {
		return s.Nodes[i]
	}
	return &state.TalosNode{}
}
