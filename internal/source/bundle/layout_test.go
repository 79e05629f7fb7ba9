package bundle_test

import (
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/bundle"
)

func crashed() files {
	c := newCluster(3, 1)
	crashScheduler(c)
	return c.bundle()
}

func TestLayouts(t *testing.T) {
	fs := crashed()
	byContainer := fs.renamed("-cp1.log", ".log", "-cp2.log", ".log", "-cp3.log", ".log", "-cp3-exited", "-exited")
	omni := append(fs.renamed("192.0.2.", "0d5c7f00-aaaa-4bbb-8ccc-00000000000"),
		file{"omni/resources/Clusters.omni.sidero.dev-attic.yaml", "spec: {}"}, file{"omni/machine-logs/0d5c7f00-aaaa-4bbb-8ccc-000000000001.log", ""})
	crlf := slices.Clone(fs)
	for i, f := range fs {
		crlf[i].text = "\ufeff" + strings.ReplaceAll(f.text, "\n", "\r\n")
	}
	earlierRun := file{"192.0.2.3/kubernetes-logs/kube-system/kube-scheduler-cp3-exited.log", containerLine(ago(day), "panic: long ago")}

	for name, path := range map[string]string{
		"1.12": saved(t, "a.zip", fs.zip()),
		"1.7":  saved(t, "a.zip", byContainer.zip()),
		"1.6": saved(t, "a.zip", byContainer.
			renamed("kubernetesResources", "cluster/kubernetesResources", "/resources/", "/talosResources/", "service-logs/", "", "kubernetes-logs/", "").zip()),
		"Omni":                  saved(t, "a.zip", omni.zip()),
		"a name that repeats":   saved(t, "a.zip", slices.Concat(files{earlierRun}, fs, files{earlierRun}).zip()),
		"a machine named twice": saved(t, "a.zip", append(fs.without("2.1/", "2.2/", "2.4/", objects).renamed("192.0.2.3", "cp3.example"), fs...).zip()),
		"no extension":          saved(t, "a", fs.zip()),
		"unpacked":              fs.unpacked(t),
		"one node's folder":     filepath.Join(fs.unpacked(t), "192.0.2.3"),
		"zipped by macOS":       saved(t, "a.zip", append(fs.under("support/"), fs.under("__MACOSX/support/").renamed("/summary", "/._summary").only("._")...).zip()),
		"zipped by Windows":     saved(t, "a.zip", fs.under("support/").renamed("/", `\`).zip()),
		"with Windows's text":   crlf.unpacked(t),
		"zipped twice":          saved(t, "a.zip", files{{"mail/support.zip", fs.zip()}}.zip()),
		"a zip in a folder":     files{{"support.zip", fs.zip()}}.unpacked(t),
		"a tar":                 saved(t, "a.tgz", fs.under("./").tarGz()),
		"a zip in a tar":        saved(t, "a.tar.gz", files{{"support.zip", fs.zip()}}.tarGz()),
	} {
		t.Run(name, func(t *testing.T) {
			o := judge(t, path)
			if o.want(t, schedulerCrash); len(o.damage)+len(o.texts) > 0 || !strings.Contains(fmt.Sprint(o.Findings), "192.0.2.3") {
				t.Errorf("damage: %v; read as text: %v; findings: %v", o.damage, o.texts, o.Findings)
			}
		})
	}
}

func (fs files) only(part string) files {
	return slices.DeleteFunc(slices.Clone(fs), func(f file) bool { return !strings.Contains(f.name, part) })
}

func TestOtherFilesAreText(t *testing.T) {
	fs := append(newCluster(1, 0).bundle(), file{"notes.txt", "it broke"}, file{"old/kubelet.log.gz", gzipped("a line")}, file{"omni/machine-logs/dead.log", "a line"})
	if o := judge(t, saved(t, "a.zip", fs.zip())); !slices.Equal(o.texts, []string{"kubelet.log", "notes.txt", "dead.log"}) || len(o.Nodes) != 1 {
		t.Errorf("got %q and %q", o.texts, o.Nodes)
	}
	if o := judge(t, files{{"n1/dmesg.log", "a"}, {"n1/controller-runtime.log", "b"}, {"nodes.json", "{}"}}.unpacked(t)); len(o.texts) != 3 || len(o.Nodes) > 0 {
		t.Errorf("got %q and %q", o.texts, o.Nodes)
	}
}

func TestAPipe(t *testing.T) {
	in, err := bundle.Read("pipe", struct{ io.Reader }{strings.NewReader(crashed().zip())}, bundle.Options{})
	if err != nil || len(in.Snapshots) != 1 || len(in.Snapshots[0].Talos.Nodes) != 4 || in.Snapshots[0].Cluster != "attic" {
		t.Errorf("got %+v, %v", in, err)
	}
}

// Wherever an archive is cut, it says so, and blames no node for what is missing.
func TestTruncated(t *testing.T) {
	fs := crashed()
	for name, data := range map[string]string{"a.zip": fs.zip(), "a.tgz": fs.tarGz(), "outer.zip": files{{"a.zip", fs.zip()}}.zip()} {
		for percent := 5; percent < 100; percent += 9 {
			o := judge(t, saved(t, name, data[:len(data)*percent/100]))
			if !strings.Contains(fmt.Sprint(o.damage), "truncated") {
				t.Errorf("%d%% of %s: %v", percent, name, o.damage)
			}
			if percent > 90 {
				o.want(t, schedulerCrash)
			} else if slices.ContainsFunc(o.Findings, func(f finding.Finding) bool { return f.Subject != "kube-scheduler" }) {
				t.Errorf("%d%% of %s: %+v", percent, name, o.Findings)
			}
		}
	}
}

func TestBundlesThatCannotBeRead(t *testing.T) {
	for data, advice := range map[string]string{
		"":                                      "take the bundle again without it",
		"age-encryption.org/v1\n-> X25519 AA\n": "--no-encryption",
		"-----BEGIN AGE ENCRYPTED FILE-----\n":  "age -d",
	} {
		if _, err := bundle.Open(saved(t, "support.zip", data), bundle.Options{}); err == nil || !strings.Contains(err.Error(), advice) {
			t.Errorf("%q: got %v", data, err)
		}
	}
}

func TestAMalformedResourceIsNoAllClear(t *testing.T) {
	fs := append(newCluster(1, 0).bundle().without("timestatuses"),
		file{"192.0.2.1/resources/timestatuses.v1alpha1.talos.dev.yaml", "metadata:\n    namespace: runtime\n    id: node\nspec:\n    synced: [1]\n"})
	if o := judge(t, fs.unpacked(t)); len(o.Findings) > 0 || !strings.Contains(fmt.Sprint(o.damage), "TimeStatuses") {
		t.Errorf("got %v and %v", o.Findings, o.damage)
	}
}
