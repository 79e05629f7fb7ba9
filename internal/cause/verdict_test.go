package cause

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// at is a line of a container's log, some seconds after noon.
func at(seconds int, text string) string {
	return noon.Add(time.Duration(seconds)*time.Second).Format(time.RFC3339) + " stderr F " + text
}

func klog(level, text string) string { return level + "0304 12:00:00.000001 1 a.go:1] " + text }

func every(step, until int, text string) (lines []string) {
	for s := 0; s <= until; s += step {
		lines = append(lines, at(s, text))
	}
	return lines
}

func keepAll(log Log, lines []string) (kept []Line) {
	for _, text := range lines {
		if line, ok := log.Match([]byte(text)); ok {
			kept = Keep(kept, line)
		}
	}
	return kept
}

func TestVerdict(t *testing.T) {
	var (
		start   = klog("I", `"Kubelet version"`)
		badFlag = "Error: unknown flag: --gone"
		odd     = klog("E", `"command failed" err="something new"`)
		refused = klog("E", `"Failed to request a certificate" err="cannot create certificate signing request: Unauthorized"`)
		noEtcd  = klog("W", "grpc: failed to connect: dial tcp 127.0.0.1:2379: connect: connection refused")
	)
	for name, c := range map[string]struct {
		log     Log
		lines   []string
		now     int
		want    finding.Cause
		message string
	}{
		"the error, not the usage after it": {ContainerLog, []string{at(0, badFlag), at(0, "Usage:"), at(0, "      --x   fails with an error: y")}, 9, BadFlag, "--gone"},
		"the panic, not its stack": {
			ContainerLog, []string{at(0, "panic: assignment to entry in nil map"), at(0, "goroutine 1 [running]:"), at(0, "\t/src/error.go:12 +0x1d")}, 9, finding.Other, "nil map",
		},
		"the exit, not the errors as it stops": {ContainerLog, []string{at(0, odd), at(1, klog("E", "stopping the worker"))}, 9, finding.Other, "something new"},
		"the exit, not the noise before it":    {ContainerLog, []string{at(0, noEtcd), at(1, odd)}, 9, finding.Other, "something new"},
		"what a bare timeout waited for":       {ContainerLog, []string{at(0, noEtcd), at(20, "Error: context deadline exceeded")}, 29, EtcdUnreachable, "2379"},
		"what lost the lease": {
			ContainerLog, []string{at(0, klog("E", "Failed to update lock: etcdserver: mvcc: database space exceeded")), at(9, klog("E", `"leaderelection lost"`))}, 19, EtcdNoSpace, "space",
		},
		"the error that a panic repeats": {
			EtcdLog, []string{`{"level":"panic","msg":"failed to open database","error":"invalid database"}`, "panic: failed to open database"}, 0, EtcdCorrupt, "invalid database",
		},
		"the run before one that has just begun": {KubeletLog, []string{at(0, start), at(1, odd), at(6, start)}, 7, finding.Other, "something new"},
		"not the run before one that has lasted": {KubeletLog, []string{at(0, badFlag), at(6, start)}, 100, "", ""},
		"not two runs ago":                       {KubeletLog, []string{at(0, badFlag), at(6, start), at(20, start)}, 21, "", ""},
		"the newer of two faults":                {KubeletLog, []string{at(0, badFlag), at(6, start), at(7, odd)}, 9, finding.Other, "something new"},
		"not a refusal that passes":              {KubeletLog, every(5, 30, refused), 40, "", ""},
		"not refusals far apart":                 {KubeletLog, every(600, 6000, refused), 6001, "", ""},
		"a refusal that lasts":                   {KubeletLog, every(30, 150, refused), 160, BootstrapTokenRefused, "Unauthorized"},
		"not a refusal that has ended":           {KubeletLog, every(30, 150, refused), 900, "", ""},
	} {
		got, _ := Verdict(keepAll(c.log, c.lines), noon.Add(time.Duration(c.now)*time.Second))
		if got.Cause != c.want || !strings.Contains(got.Message, c.message) {
			t.Errorf("%s: got %q from %q, want %q", name, got.Cause, got.Message, c.want)
		}
	}
}

func TestKeepHoldsARareLineThroughAFlood(t *testing.T) {
	lines := []string{"I/O error, dev sda, sector 1 op 0x1:(WRITE)"}
	for i := range 500 {
		lines = append(lines, fmt.Sprintf("Out of memory: Killed process 1 (job%d)", i/2))
	}
	kept := keepAll(KernelLog, lines)
	if last := kept[len(kept)-1]; len(kept) != maxKept || kept[0].Cause != DiskIOError || last.Subject != "job249" || last.Count != 2 {
		t.Errorf("kept %d lines, from %+v to %+v", len(kept), kept[0], last)
	}
	before := slices.Clone(kept)
	if Keep(kept, kept[0]); !slices.Equal(kept, before) {
		t.Error("Keep changed the lines that it was given")
	}
}

func TestReadAnEvent(t *testing.T) {
	for event, want := range map[string]finding.Cause{
		`Error running Containerd(kubelet), going to restart forever: task "kubelet" failed: exit code 1 (last log "Error: unknown flag: --gone")`: BadFlag,
		"Failed to run pre stage: 1 error(s) occurred:\n\tfailed to pull image \"example.org/kubelet:v9\": example.org/kubelet:v9: not found":      ImageNotFound,
		`Error running Containerd(kubelet), going to restart forever: task "kubelet" failed: exit code 1`:                                          "",
		`Health check failed: Get "http://127.0.0.1:10248/healthz": dial tcp 127.0.0.1:10248: connect: connection refused`:                         "",
		"Running pre state":     "",
		"Waiting for time sync": TimeSyncPending,
	} {
		if got, _ := KubeletLog.Read(event); got.Cause != want {
			t.Errorf("got %q, want %q: %s", got.Cause, want, event)
		}
	}
}
