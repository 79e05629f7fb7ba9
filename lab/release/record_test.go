package release

import (
	"cmp"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
)

const (
	repository = "../../"
	released   = "testdata/released/"
)

// record is testdata/released/record.yaml.
type record struct {
	Collectors []string
	Metrics    map[string]struct {
		Type   string
		Labels []string
	}
	Flags map[string]struct {
		Default, Short, Command string
		Values                  []string
		Negates                 bool
	}
	Routes    map[string]string
	ExitCodes struct {
		Healthy, Finding, Unchecked int
		BadInput                    int `yaml:"bad_input"`
	} `yaml:"exit_codes"`
	JSON             map[string]map[string][]string
	RecordedSeries   []string `yaml:"recorded_series"`
	MuteReasons      []string `yaml:"mute_reasons"`
	Problems, Causes []string
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func readRecord(t *testing.T) (r record) {
	t.Helper()
	decoder := yaml.NewDecoder(strings.NewReader(read(t, released+"record.yaml")))
	decoder.KnownFields(true)
	must(t, decoder.Decode(&r))
	return r
}

var rowName = regexp.MustCompile("^\\| `([^`=]+)")

// referenceRows returns the cells of a generated page's rows, by the name that begins each.
func referenceRows(t *testing.T, page string) map[string][]string {
	t.Helper()
	rows := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(read(t, repository+"docs/"+page), "[no-]", "")) {
		if name := rowName.FindStringSubmatch(line); name != nil {
			rows[name[1]] = strings.Split(line, " | ")
		}
	}
	return rows
}

// The reference pages are generated from the declarations, and so list what no one cluster shows.
func TestMetricsAreStillDeclared(t *testing.T) {
	rows := referenceRows(t, "metrics.md")
	for name, metric := range readRecord(t).Metrics {
		row, listed := rows[name]
		if !listed || row[1] != metric.Type {
			t.Errorf("docs/metrics.md has no %s %s", metric.Type, name)
			continue
		}
		for _, label := range metric.Labels {
			if !strings.Contains(row[2], "`"+label+"`") {
				t.Errorf("%s has lost its label %s", name, label)
			}
		}
	}
}

func TestProblemsAndCausesAreStillDeclared(t *testing.T) {
	r, page := readRecord(t), read(t, repository+"docs/findings.md")
	for _, name := range slices.Concat(r.Problems, r.Causes) {
		if !strings.Contains(page, "`"+name+"`") {
			t.Errorf("docs/findings.md does not list %s", name)
		}
	}
}

func TestFlagsKeepTheirDefaults(t *testing.T) {
	rows := referenceRows(t, "flags.md")
	for name, flag := range readRecord(t).Flags {
		if row, listed := rows[name]; !listed || strings.Trim(row[1], "` ") != flag.Default {
			t.Errorf("docs/flags.md has no %s with the default %q: %q", name, flag.Default, row)
		}
	}
}

func TestFlagsAreAccepted(t *testing.T) {
	config := absolute(t, released+"config.yaml")
	for name, flag := range readRecord(t).Flags {
		var forms []string
		for _, value := range flag.Values {
			forms = append(forms, name+"="+strings.ReplaceAll(value, "CONFIG", config))
		}
		switch {
		case flag.Negates:
			forms = append(forms, name, "--no-"+name[2:])
		case flag.Default != "":
			forms = append(forms, name+"="+flag.Default)
		case len(forms) == 0:
			forms = append(forms, name)
		}
		if flag.Short != "" {
			forms = append(forms, flag.Short+flag.Default)
		}
		for _, form := range forms {
			// --config.check ends the run before anything is dialled.
			args := slices.DeleteFunc([]string{"--config.check", "--config.file=" + config}, func(arg string) bool { return arg == form })
			if result := run(t, append(args, cmp.Or(flag.Command, "serve"), form)...); result.ExitCode != 0 {
				t.Errorf("%s: %s", form, result)
			}
		}
	}
}

func TestExitCodesWithoutACluster(t *testing.T) {
	codes := readRecord(t).ExitCodes
	const failure = `Failed to create pod sandbox: plugin type="flannel" failed (add): open /run/flannel/subnet.env: no such file or directory`
	for _, c := range []struct {
		code int
		args []string
	}{
		{codes.Healthy, []string{"explain", write(t, "quiet.log", "Started container app\n")}},
		{codes.Finding, []string{"explain", write(t, "events.log", failure)}},
		{codes.BadInput, []string{"explain", "absent.log"}},
		{codes.BadInput, []string{"check", "--no-such-flag"}},
		{codes.BadInput, []string{"serve", "--config.check", "--config.file=" + write(t, "config.yaml", "unknown: 1\n")}},
	} {
		if result := run(t, c.args...); result.ExitCode != c.code {
			t.Errorf("%q should exit with %d: %s", c.args, c.code, result)
		}
	}
}

func run(t *testing.T, args ...string) exporter.Result {
	t.Helper()
	result, err := exporter.Run(t.Context(), args...)
	must(t, err)
	return result
}
