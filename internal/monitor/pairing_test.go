package monitor

import (
	"testing"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func TestDescribeTwoClusters(t *testing.T) {
	machine := func(controlPlane bool, liveness state.Liveness, held ...string) *state.TalosNode {
		return &state.TalosNode{Name: "cp1", ControlPlane: controlPlane, Liveness: liveness, Held: held}
	}
	stranger := machine(true, state.Up, "198.51.100.1")
	for name, test := range map[string]struct {
		machines []*state.TalosNode
		nodesErr error
		want     bool
	}{
		"the same name at another address":    {machines: []*state.TalosNode{stranger, machine(false, state.Down)}, want: true},
		"one shared address among several":    {machines: []*state.TalosNode{machine(true, state.Up, "203.0.113.1", "192.0.2.1")}},
		"a control plane that is not a Node":  {machines: []*state.TalosNode{stranger, machine(false, state.Up, "192.0.2.1")}},
		"a machine that has not said yet":     {machines: []*state.TalosNode{stranger, machine(false, state.Up)}},
		"only a worker that has not joined":   {machines: []*state.TalosNode{machine(false, state.Up, "198.51.100.1")}},
		"a control plane meant to be no Node": {machines: []*state.TalosNode{{ControlPlane: true, SkipsRegistration: true, Liveness: state.Up, Held: stranger.Held}}},
		"Nodes that are out of date":          {machines: []*state.TalosNode{stranger}, nodesErr: state.ErrNotRead},
	} {
		views := &state.Kubernetes{}
		views.Nodes = state.Outcome([]*state.KubeNode{{Name: "cp1", Addresses: []string{"192.0.2.1"}}}, test.nodesErr)
		if got := describeTwoClusters(views, &state.Talos{Freshness: state.Outcome(0, nil).Freshness, Nodes: test.machines}); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
