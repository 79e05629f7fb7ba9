package page

import (
	"context"
	"flag"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/taloshealthexporter/talos-health-exporter/lab/cluster"
	"github.com/taloshealthexporter/talos-health-exporter/lab/exporter"
	"github.com/taloshealthexporter/talos-health-exporter/lab/scenario"
)

var screenshot = flag.String("screenshot", "", "write a picture of the page with the incidents live to this PNG file")

func TestIncidentsShowOnThePage(t *testing.T) {
	c, err := cluster.Start(t.Context(), cluster.TalosShape)
	must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	e, err := exporter.Start(t.Context(), c.Exporter.WithoutCounters())
	must(t, err)
	t.Cleanup(func() { _ = e.Close() })

	ctx, cancel := context.WithTimeout(t.Context(), waitLimit)
	defer cancel()
	_, err = e.Wait(ctx, exporter.Want{})
	must(t, err)
	var want exporter.Want
	for _, s := range []scenario.Scenario{scenario.LimitRange, scenario.Flannel} {
		must(t, s.Inject(ctx, c))
		want = want.And(s.Want)
	}
	_, err = e.Wait(ctx, want)
	must(t, err)

	b := newBrowser(t)
	b.hurry()
	b.open(e.URL("/"), desktop)
	shown := evaluate[string](b, `document.querySelector('#findings').innerText`)
	for _, f := range want.Findings {
		if !strings.Contains(shown, string(f.Problem)) {
			t.Errorf("the page shows %v, and no %s", shown, f.Problem)
		}
	}
	if rows := evaluate[[]string](b, `[...document.querySelectorAll('.grid tr:has(.failing) th')].map(e => e.innerText)`); !slices.Contains(rows, "cp1") || slices.Contains(rows, "w2") {
		t.Errorf("the grid has failures in %v", rows)
	}
	if worst := evaluate[string](b, `document.querySelector('.grid [data-key=w1] .worst').innerText`); !strings.Contains(worst, "CNI agent") {
		t.Errorf("the worst finding of w1 is %q", worst)
	}
	if *screenshot != "" {
		b.screenshot(*screenshot, "article")
	}
	for _, d := range []device{desktop, phone} {
		b.open(e.URL("/"), d)
		first := evaluate[string](b, `[...document.querySelectorAll('.index li')].filter(e => e.getBoundingClientRect().bottom < innerHeight).map(e => e.innerText).join()`)
		if !regexp.MustCompile(`(?s)on cp1.*Culprit: LimitRange/kube-system/.*flannel on w1.*keeps exiting.*AT RISK`).MatchString(first) {
			t.Errorf("%v: the first screen says:\n%s", d, first)
		}
	}

	must(t, e.Freeze())
	b.await(noContact)
	b.picture("frozen")
	must(t, e.Thaw())
	b.await(`!document.title.includes('No contact') && !document.body.innerText.includes('No contact') && !document.querySelector('.old')`)
	t.Run("timeline", func(t *testing.T) { testTimeline(t, c, e, want) })
}
