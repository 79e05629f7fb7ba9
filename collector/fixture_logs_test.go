package collector

import (
	"fmt"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/logs"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

type nodeLog struct {
	node string
	log  state.Log
}

// log adds lines to a node's log, for any check that asks for it. With no
// node, it is one that Kubernetes gives.
func (w *world) log(node string, log state.Log, lines ...string) {
	if w.logs == nil {
		w.logs = map[nodeLog]string{}
	}
	w.logs[nodeLog{node, log}] += strings.Join(lines, "\n") + "\n"
}

// logKubelet logs an error about a pod.
func (w *world) logKubelet(node string, at time.Time, message, pod, err string) {
	w.log(node, state.KubeletLog, fmt.Sprintf(`{"ts":%d,"msg":%q,"pod":%q,"err":%q}`, at.UnixMilli(), message, pod, err))
}

// readLogs answers the checks' requests as a source would. One answer may lead
// to another request.
func (w *world) readLogs() {
	texts := w.logs
	if w.logs = nil; texts == nil {
		return
	}
	for range 2 {
		for _, r := range check.Run(w.cluster(), Checks).Results {
			for _, request := range r.PodLogs {
				kept, err := logs.Scan(strings.NewReader(texts[nodeLog{"", request.Log}]), now, request.Query)
				w.kube.PodLogs = state.Logs{request: state.Outcome(kept[request.Query], err)}
			}
			for node, requests := range r.Logs {
				for _, request := range requests {
					kept, err := logs.Scan(strings.NewReader(texts[nodeLog{node, request.Log}]), now, request.Query)
					w.machine(node).SetLog(request, state.Outcome(kept[request.Query], err))
				}
			}
		}
	}
}
