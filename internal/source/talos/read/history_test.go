package read

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func TestAServiceHasTheHistoryOfItsEvents(t *testing.T) {
	const (
		start = "Running/Started task kubelet (PID 9) for container kubelet"
		exit  = "Waiting/Error running Containerd(kubelet), going to restart forever: exit code 1"
		stop  = "Stopping/Sending SIGTERM to task kubelet"
	)
	for name, test := range map[string]struct {
		events []string
		step   time.Duration
		cycle  time.Duration
		exited bool
	}{
		"a crash loop":              {slices.Repeat([]string{exit, start}, 6), 3 * time.Second, 6 * time.Second, true},
		"restarts by Talos":         {slices.Repeat([]string{stop, start}, 5), time.Minute, 2 * time.Minute, false},
		"a few changes":             {slices.Repeat([]string{stop, start}, 4), time.Minute, 0, false},
		"many, over days":           {slices.Repeat([]string{stop, start}, 9), 24 * time.Hour, 0, false},
		"a crash before a new spec": {[]string{start, exit, start, stop, start}, time.Second, 0, false},
	} {
		info := &machine.ServiceInfo{Events: &machine.ServiceEvents{}}
		for i, event := range test.events {
			phase, message, _ := strings.Cut(event, "/")
			info.Events.Events = append(info.Events.Events, &machine.ServiceEvent{State: phase, Msg: message, Ts: timestamppb.New(time.Unix(1e9, 0).Add(time.Duration(i) * test.step))})
		}
		if got := serviceOf(info); got.Cycle != test.cycle || (got.LastExit != "") != test.exited || !got.Started.Equal(got.EventAt) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestContentsAreTheObjectsAndNotWhatTheyReferTo(t *testing.T) {
	const spec = `- apiVersion: apps/v1
  kind: Deployment
  metadata:
    labels:
        name: label
    name: "web"
  spec:
    template:
        metadata:
            name: template
- apiVersion: v1
  data:
    file: |
        - kind: Text
  kind: ConfigMap
  metadata:
    name: settings
`
	if got, want := contentsOf(spec), []state.ObjectName{{Kind: "Deployment", Name: "web"}, {Kind: "ConfigMap", Name: "settings"}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
