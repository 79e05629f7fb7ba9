package release

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
)

func (l *lab) testRoutes(t *testing.T) {
	for path, want := range l.Routes {
		response, err := http.Get(l.upgraded.URL(path))
		must(t, err)
		must(t, response.Body.Close())
		if got := response.Header.Get("Content-Type"); response.StatusCode != http.StatusOK || !strings.HasPrefix(got, want) {
			t.Errorf("GET %s: %s with %s, want 200 with %s", path, response.Status, got, want)
		}
	}
}

func (l *lab) testUnchecked(t *testing.T) {
	options := l.upgraded.Options
	options.Talosconfig = l.Group.Path("absent.talosconfig")
	if result := check(t, options); result.ExitCode != l.ExitCodes.Unchecked {
		t.Errorf("with no Talos to look at, check should exit with %d: %s", l.ExitCodes.Unchecked, result)
	}
}

// testCheck holds the exit code, and the JSON of both check and the API, to the record.
func (l *lab) testCheck(t *testing.T, exitCode int) {
	result := check(t, l.upgraded.Options, "--output=json")
	// A busy machine can make one look miss something.
	for try := 0; try < 2 && result.ExitCode != exitCode; try++ {
		result = check(t, l.upgraded.Options, "--output=json")
	}
	if result.ExitCode != exitCode {
		t.Errorf("check should exit with %d: %s", exitCode, result)
	}
	served, err := l.upgraded.Get(t.Context(), "/api/v1/findings")
	must(t, err)
	for source, text := range map[string]string{"check": result.Stdout, "/api/v1/findings": served} {
		var report map[string]json.RawMessage
		must(t, json.Unmarshal([]byte(text), &report))
		for list, fields := range l.JSON {
			var entries []map[string]json.RawMessage
			if err := json.Unmarshal(report[list], &entries); err != nil || entries == nil {
				t.Errorf("%s: %s is no list of objects: %s", source, list, report[list])
			}
			for _, entry := range entries {
				for field, types := range fields {
					if got := jsonType(entry[field]); !slices.Contains(types, got) {
						t.Errorf("%s: %s[].%s is %s, want %s", source, list, field, got, types)
					}
				}
			}
		}
	}
}

func jsonType(value json.RawMessage) string {
	if len(value) == 0 {
		return "absent"
	}
	if name, known := map[byte]string{'"': "string", '[': "array", '{': "object", 'n': "null", 't': "boolean", 'f': "boolean"}[value[0]]; known {
		return name
	}
	return "number"
}

// testConfiguration looks for the effect of each key that has one on a healthy cluster.
func (l *lab) testConfiguration(t *testing.T) {
	type labels = exporter.Labels
	shown := []exporter.Gauge{
		{Name: "rbac_object_missing", Labels: labels{"name": "expected"}, Sum: 4},
		{Name: "mirror_pod_mismatch", Labels: labels{"static_pod": "on-control-planes", "object_namespace": "kube-system"}, Sum: 3},
		{Name: "mirror_pod_mismatch", Labels: labels{"static_pod": "on-workers", "object_namespace": "default"}, Sum: 1},
		{Name: "mirror_pod_mismatch", Labels: labels{"static_pod": "everywhere"}, Sum: 4},
		{Name: "lease_renewed", Labels: labels{"lease": "expected"}, Sum: 0},
		{Name: "etcd_space_threshold_ratio", Sum: 0.9},
		{Name: "etcd_raft_lag_threshold_entries", Sum: 500},
		{Name: "certificate_expiry_threshold_seconds", Sum: 24 * 60 * 60},
	}
	ignored := map[string]labels{
		"node_ready":          {"node": "w2"},
		"service_healthy":     {"talos_service": "cri"},
		"static_pod_running":  {"static_pod": "kube-scheduler"},
		"lease_renewed":       {"lease": "kube-scheduler"},
		"rbac_object_missing": {"kind": "ClusterRole", "name": "system:talos-nodes"},
		"check_passing":       {"check": "etcd_healthy"},
	}
	e := serve(t, l.upgraded.Options.With("--config.file="+absolute(t, released+"config.yaml")))
	must(t, e.WaitReady(t.Context(), func(ctx context.Context) error {
		with, err := e.Scrape(ctx)
		without, otherErr := l.upgraded.Scrape(ctx)
		err = errors.Join(err, otherErr)
		for _, gauge := range shown {
			err = errors.Join(err, gauge.Verify(with))
		}
		for name, match := range ignored {
			if len(with.Select(name, nil)) == 0 || len(with.Select(name, match)) > 0 || len(without.Select(name, match)) == 0 {
				err = errors.Join(err, fmt.Errorf("the file should hide %s%v, and not the rest of that metric", name, match))
			}
		}
		return err
	}))
}
