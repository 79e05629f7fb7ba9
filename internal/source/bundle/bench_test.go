package bundle_test

import (
	"archive/zip"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

// BenchmarkBundle reads 10 MB of logs for each node, every one of which has a
// fault that sends the checks to its logs.
func BenchmarkBundle(b *testing.B) {
	for _, nodes := range []int{10, 100} {
		b.Run(fmt.Sprint(nodes, "-nodes"), func(b *testing.B) {
			path, size := largeBundle(b, nodes)
			b.SetBytes(size)
			for b.Loop() {
				if o := judge(b, path); len(o.Nodes) != nodes || len(o.Findings) < nodes {
					b.Fatalf("got %d nodes and %d findings", len(o.Nodes), len(o.Findings))
				}
			}
			// The runtime keeps the address space that it has once needed.
			var memory runtime.MemStats
			runtime.ReadMemStats(&memory)
			b.ReportMetric(float64(memory.Sys)/(1<<20), "peak-MiB")
			if limit := time.Duration(nodes) * 300 * time.Millisecond; b.Elapsed()/time.Duration(b.N) > limit || memory.Sys > 200<<20 {
				b.Errorf("the ceilings are %s and 200 MiB", limit)
			}
		})
	}
}

func largeBundle(b *testing.B, nodes int) (path string, size int64) {
	random := rand.New(rand.NewPCG(1, 2))
	filler := func(megabytes int, line func() string) string {
		var text strings.Builder
		for text.Len() < megabytes*1e6 {
			text.WriteString(line())
		}
		return text.String()
	}
	call := func() string {
		return fmt.Sprintf("%s machined OK [/cosi.resource.State/List] %dµs stream Success (id=%x)\n", ago(time.Hour).Format("2006/01/02 15:04:05.000000"), random.IntN(900), random.Uint64())
	}
	logs := map[string]string{
		"machined.log": filler(1, call), "apid.log": filler(1, call),
		"kubelet.log": filler(1, func() string {
			return fmt.Sprintf(`{"ts":%d.5,"msg":"Observed pod startup duration","v":0,"pod":{"name":"web-%x","namespace":"shop"}}`+"\n", ago(time.Hour).UnixMilli(), random.Uint64())
		}),
		"-exited.log": filler(7, func() string {
			return containerLine(ago(time.Minute), fmt.Sprintf("I0309 11:59:00.000000       1 proxier.go:1] Synced rules of service shop/web-%x", random.Uint64()))
		}),
	}

	c := newCluster(3, nodes-3)
	for _, m := range c.machines {
		m.setService("kubelet", "Preparing", "?", "[Preparing]: Running pre state (1m0s ago)")
		c.extraPods = append(c.extraPods, crash(agentPod("kube-proxy", m.name)))
		m.logs["kubernetes-logs/kube-system/kube-proxy-"+m.name+"-exited.log"] = ""
		for i := range 120 {
			m.logs[fmt.Sprintf("resources/others%d.talos.dev.yaml", i)] = ""
		}
	}
	path = filepath.Join(b.TempDir(), "support.zip")
	out := must(os.Create(path))
	w := zip.NewWriter(out)
	for _, f := range c.bundle() {
		entry := must(w.Create(f.name))
		for suffix, text := range logs {
			if strings.HasSuffix(f.name, suffix) {
				size += int64(must(io.WriteString(entry, text)))
			}
		}
		must(io.WriteString(entry, f.text))
	}
	must(0, w.Close())
	must(0, out.Close())
	return path, size
}
