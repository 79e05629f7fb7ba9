package kube

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var crashQuery = &state.LogQuery{Match: cause.ContainerLog.Match}

// askForLogs returns the outcomes for so many pods, once the source has settled.
func askForLogs(t *testing.T, pods int, answer func(http.ResponseWriter, *http.Request)) (views []state.View[[]cause.Line]) {
	api := newFakeAPI(t)
	api.setFault(func(w http.ResponseWriter, r *http.Request) bool {
		isLog := strings.HasSuffix(r.URL.Path, "/log")
		if isLog {
			answer(w, r)
		}
		return isLog
	})
	options := api.options(state.Nodes)
	options.ProbeInterval = DefaultProbeInterval
	s := run(t, options)
	var requests []state.LogRequest
	for i := range pods {
		requests = append(requests, state.LogRequest{Log: state.ExitedContainerLog("kube-system", fmt.Sprint("agent-", i), "agent"), Query: crashQuery})
	}
	s.RequestLogs(requests)
	check(t, s.Settled(t.Context()))
	for _, request := range requests {
		views = append(views, s.Snapshot().PodLogs[request])
	}
	return views
}

func TestTheLogOfTheLastRunIsReadBeforeTheSourceSettles(t *testing.T) {
	const line = "2026-03-01T12:00:00.000000001Z Error: unknown flag: --policy\n"
	for name, previous := range map[string]func(http.ResponseWriter){
		"it is the previous one": func(w http.ResponseWriter) { _, _ = fmt.Fprint(w, line) },
		"there is no previous one": func(w http.ResponseWriter) {
			refuse(w, http.StatusBadRequest, "previous terminated container not found")
		},
		"the previous one was removed": func(w http.ResponseWriter) {
			_, _ = fmt.Fprint(w, "unable to retrieve container logs for containerd://1")
		},
	} {
		view := askForLogs(t, 1, func(w http.ResponseWriter, r *http.Request) {
			switch query := r.URL.Query(); {
			case r.URL.Path != "/api/v1/namespaces/kube-system/pods/agent-0/log" || query.Get("container") != "agent" || query.Get("tailLines") == "":
				t.Errorf("asked for %s", r.URL)
			case query.Get("previous") == "true":
				previous(w)
			case name != "it is the previous one":
				_, _ = fmt.Fprint(w, line)
			}
		})[0]
		if len(view.Current()) != 1 || view.Data[0].Cause != cause.BadFlag {
			t.Errorf("%s: got %+v", name, view)
		}
	}
}

func TestFewLogsAreReadAndOneRefusalStandsForAll(t *testing.T) {
	for code, want := range map[int]int32{http.StatusOK: maxPodLogs, http.StatusForbidden: 1} {
		var asked atomic.Int32
		views := askForLogs(t, 1000, func(w http.ResponseWriter, _ *http.Request) {
			asked.Add(1)
			w.WriteHeader(code)
			_, _ = fmt.Fprintln(w, "2026-03-01T12:00:00Z starting")
		})
		if asked.Load() != want || errors.Is(views[1].Err(), state.ErrDenied) != (code == http.StatusForbidden) {
			t.Errorf("%d: %d requests, and %v", code, asked.Load(), views[1].Err())
		}
	}
}
