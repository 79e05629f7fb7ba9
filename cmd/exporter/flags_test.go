package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"log"
	"log/slog"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/grpclog"
	"k8s.io/klog/v2"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/reference"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var update = flag.Bool("update", false, "rewrite the generated pages")

func TestReferenceIsCurrent(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the page lists a flag that only Linux has")
	}
	if err := reference.Compare("../../docs/flags.md", reference.Flags(newApplication(&flags{}).Model()), *update); err != nil {
		t.Error(err)
	}
}

func TestFlags(t *testing.T) {
	for args, holds := range map[string]func(*flags) bool{
		"": func(f *flags) bool {
			return f.command == serveCommand && f.talos.Interval == talos.DefaultInterval && f.webFindings == "loopback" && f.logLevel == "info"
		},
		"--wait 1d check --talos.interval 9s": func(f *flags) bool {
			return f.wait == 24*time.Hour && f.talos.Interval == 9*time.Second && f.talos.SlowInterval == waitSlowInterval && f.logLevel == "error"
		},
		"preflight --node w1 --to-talos v1.13.9 --to-kubernetes 1.35 --wait 1m -o json": func(f *flags) bool {
			return f.monitor.Upgrade == state.Upgrade{Node: "w1", Talos: "1.13.9", Kubernetes: "1.35"} && f.kube.AwaitSamples && f.logLevel == "error"
		},
		"check": func(f *flags) bool { return f.kube.Once && !f.kube.AwaitSamples },
		"check --wait 10m": func(f *flags) bool {
			return !f.kube.Once && f.kube.AwaitSamples && f.kube.MetricsInterval == waitInterval
		},
		"check --wait 10s": func(f *flags) bool { return f.kube.AwaitSamples && f.kube.MetricsInterval == 2*time.Second },
		"check --wait 1m --kube.metrics-interval 30s": func(f *flags) bool { return f.kube.Once && !f.kube.AwaitSamples },
		"check --no-talos --talosconfig t --talos.timeout 1s --kube.context k": func(f *flags) bool {
			return slices.Equal(f.warnings, []string{"--no-talos leaves --talos.timeout, --talosconfig without effect"}) && f.givenAccess() == finding.Access{KubeContext: "k"}
		},
		"--no-kubernetes --kubeconfig k": func(f *flags) bool { return len(f.warnings) == 1 },
		"check --talosconfig t --talos.endpoints a,b --check.timeout 12s": func(f *flags) bool {
			return filepath.IsAbs(f.access("").Talosconfig) && f.access("").TalosEndpoints == "a,b" && !f.timeoutGrows && f.warnings == nil
		},
		"--talosconfig t --talos.context c --kube.server s": func(f *flags) bool { return f.access("") == finding.Access{TalosContext: "c"} && f.talos.SpareOmni },
		"check --log.level=info":                            func(f *flags) bool { return f.logLevel == "info" },
		"--talos.nodes=a,b, serve --talos.nodes c":          func(f *flags) bool { return slices.Equal(f.talos.Nodes, []string{"a", "b", "c"}) },
		"--no-collector.etcd --collector.cni=false --collector.rbac=true --talos.context=0": func(f *flags) bool {
			return !*f.collectors["etcd"] && !*f.collectors["cni"] && *f.collectors["rbac"] && *f.collectors["apid"] && f.talos.Context == "0"
		},
	} {
		if f, err := parseFlags(strings.Fields(args)); err != nil || !holds(f) {
			t.Errorf("%q gave %+v, %v", args, f, err)
		}
	}
}

func TestEveryLoggerIsCleanedAndWritesOneFormat(t *testing.T) {
	const dirty = "get https://robot:hunter2@git.example/x \x1b[31mfailed\nbadly"
	var out bytes.Buffer
	logger := newLogger(&out, "json", slog.LevelInfo)
	routeLibraryLogs(logger)

	logger.With("early", dirty).Warn(dirty, "err", errors.New(dirty), "list", []string{dirty}, slog.Group("group", "raw", []byte(dirty)))
	slog.Info(dirty)
	log.Print(dirty)
	klog.ErrorS(errors.New(dirty), "from klog")
	klog.Warning(dirty)
	grpclog.Error(dirty)
	grpclog.Warning("below the level")
	klog.V(2).Info("below the level")
	logger.Debug("below the level")

	lines := slices.Collect(strings.Lines(out.String()))
	if len(lines) != 6 {
		t.Errorf("want 6 lines:\n%s", &out)
	}
	for _, line := range lines {
		if !json.Valid([]byte(line)) || !strings.Contains(line, "git.example/x failed badly") || strings.Contains(line, "hunter2") || strings.Contains(line, `\u001b`) {
			t.Error(line)
		}
	}
}
