package release

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
)

var update = flag.Bool("update", false, "rewrite testdata/golden from the exporter's output")

// outputs holds normalised text, by the extension of its golden file.
type outputs map[string]string

// checkGoldens looks until each output equals its golden, since a fault takes
// time to show in full, and a busy machine adds passing ones.
func checkGoldens(t *testing.T, name string, e *exporter.Exporter, timeout time.Duration) {
	path := func(extension string) string { return "testdata/golden/" + name + "." + extension }
	if *update {
		for extension, text := range steadyOutputs(t, e) {
			must(t, os.WriteFile(path(extension), []byte(text), 0o644))
		}
		return
	}
	deadline := time.Now().Add(timeout)
	for _, extension := range extensions {
		want := read(t, path(extension))
		for got := output(t, e, extension); got != want; got = output(t, e, extension) {
			if time.Now().After(deadline) {
				t.Errorf("%s differs. If that is meant, run `make update-goldens` (-golden +got):\n%s",
					path(extension), cmp.Diff(strings.Split(want, "\n"), strings.Split(got, "\n")))
				break
			}
			time.Sleep(time.Second)
		}
	}
}

var extensions = []string{"prom", "txt", "json"}

// steadyOutputs returns the first outputs that are the same some seconds later.
func steadyOutputs(t *testing.T, e *exporter.Exporter) outputs {
	var last, diff = outputs{}, ""
	for range 8 {
		now := outputs{}
		for _, extension := range extensions {
			now[extension] = output(t, e, extension)
		}
		if maps.Equal(last, now) {
			return now
		}
		last, diff = now, cmp.Diff(last, now)
		time.Sleep(6 * time.Second)
	}
	t.Fatalf("the output keeps changing, so something in it is not normalised:\n%s", diff)
	return nil
}

func output(t *testing.T, e *exporter.Exporter, extension string) string {
	if extension == "prom" {
		scrape, err := e.Get(t.Context(), "/metrics")
		must(t, err)
		return normaliseScrape(scrape)
	}
	format := map[string]string{"txt": "text", "json": "json"}[extension]
	return normalise(check(t, e.Options, "--output="+format).Stdout)
}

func check(t *testing.T, options exporter.Options, flags ...string) exporter.Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	result, err := options.With("--check.timeout=1m").Check(ctx, flags...)
	must(t, err)
	return result
}

// volatile is what differs between two labs, or two moments.
var volatile = []struct {
	pattern *regexp.Regexp
	with    string
}{
	// Which changes came just before a fault depends on how fast the lab started.
	{regexp.MustCompile(`(?m)^  Changes .*\n( {12}.*\n)*|,\s+"related_changes": \[[^\]]*\]`), ""},
	{regexp.MustCompile(`(--(kube|talos)config) \S+`), "$1 FILE"},
	{regexp.MustCompile(`\b127\.\d+\.\d+\.`), "127.0.0."},
	{regexp.MustCompile(`\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z| UTC)?`), "TIME"},
	{regexp.MustCompile(`\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b|\b[0-9a-f]{13,}\b`), "ID"},
	{regexp.MustCompile(`\bcheckout-\w{5}\b`), "checkout-POD"},
	{regexp.MustCompile(`\b(\d+[hms] ?)+ago`), "AGE ago"},
	{regexp.MustCompile(`[\d.]+ [KM]iB`), "SIZE"},
}

func normalise(text string) string {
	for _, v := range volatile {
		text = v.pattern.ReplaceAllString(text, v.with)
	}
	return text
}

var (
	ownLine       = regexp.MustCompile(`^(?:# \w+ )?(talos_health_\w+)`)
	volatileValue = regexp.MustCompile(`_(total|bytes|timestamp_seconds|duration_seconds|member_leader|raft_lag_entries|alert_info)$`)
	// These have a series for each build, or for each kind of call that happened to be made.
	volatileLabels = regexp.MustCompile(`_(build_info|requests_total)$`)
	labelValue     = regexp.MustCompile(`="[^"]*"`)
)

// normaliseScrape keeps the exporter's own metrics, with * for what is volatile.
func normaliseScrape(scrape string) string {
	families := map[string][]string{}
	for line := range strings.SplitSeq(normalise(scrape), "\n") {
		own := ownLine.FindStringSubmatch(line)
		if own == nil {
			continue
		}
		name, isSample := own[1], line[0] != '#'
		if isSample && volatileValue.MatchString(name) {
			line = line[:strings.LastIndexByte(line, ' ')] + " *"
		}
		if isSample && volatileLabels.MatchString(name) {
			if line = labelValue.ReplaceAllString(line, `="*"`); slices.Contains(families[name], line) {
				continue
			}
		}
		families[name] = append(families[name], line)
	}
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(families)) {
		// The exporter's order follows the IDs that are now gone.
		slices.Sort(families[name])
		fmt.Fprintln(&text, strings.Join(families[name], "\n"))
	}
	return text.String()
}
