package chart

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/taloshealthexporter/talos-health-exporter/lab/programs"
)

const (
	name       = "talos-health-exporter"
	repository = "../.."
	chartDir   = repository + "/charts/" + name
)

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	noError(t, err)
	return string(text)
}

func write(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	noError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// try runs a program where it cannot find the user's own cluster or settings.
func try(t *testing.T, program programs.Program, args ...string) (string, error) {
	t.Helper()
	path, err := program.Path(t.Context())
	noError(t, err)
	cmd := exec.CommandContext(t.Context(), path, args...)
	cmd.Env = []string{"HOME=" + t.TempDir()}
	return output(cmd)
}

func output(cmd *exec.Cmd) (string, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", cmd, err, out, &stderr)
	}
	return string(out), err
}

func run(t *testing.T, program programs.Program, args ...string) string {
	t.Helper()
	out, err := try(t, program, args...)
	noError(t, err)
	return out
}

// variants are the values files in the chart's ci folder.
func variants(t *testing.T) []string {
	t.Helper()
	files, err := filepath.Glob(chartDir + "/ci/*-values.yaml")
	if len(files) == 0 {
		t.Fatalf("no variants: %v", err)
	}
	return files
}

func variant(name string) string { return "--values=" + chartDir + "/ci/" + name + "-values.yaml" }

// templateArgs render into kube-system, unless the flags name another namespace.
func templateArgs(flags ...string) []string {
	return append([]string{"template", name, chartDir, "--namespace=kube-system"}, flags...)
}

// A manifest is a stream of YAML documents.
type manifest string

func render(t *testing.T, flags ...string) manifest {
	t.Helper()
	return manifest(run(t, programs.Helm, templateArgs(flags...)...))
}

// objects decodes the documents of one kind.
func objects[T any](t *testing.T, m manifest, kind string) []T {
	t.Helper()
	var found []T
	for document := range strings.SplitSeq(string(m), "\n---\n") {
		text, err := yaml.YAMLToJSONStrict([]byte(document))
		noError(t, err)
		var header metav1.TypeMeta
		noError(t, json.Unmarshal(text, &header))
		if header.Kind == kind {
			found = append(found, *new(T))
			noError(t, json.Unmarshal(text, &found[len(found)-1]))
		}
	}
	return found
}

func only[T any](t *testing.T, m manifest, kind string) T {
	t.Helper()
	found := objects[T](t, m, kind)
	if len(found) != 1 {
		t.Fatalf("want one %s, got %d", kind, len(found))
	}
	return found[0]
}

func deployment(t *testing.T, m manifest) appsv1.Deployment {
	t.Helper()
	return only[appsv1.Deployment](t, m, "Deployment")
}
