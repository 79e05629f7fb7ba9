package alerting

import (
	"slices"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// sight is where the lack of a finding shows that an alert's fault is gone.
type sight struct {
	alert *Definition
	// judged is false where it shows that nowhere.
	judged bool
	// unjudged are the nodes on which it could be firing unseen, with "" for no node.
	unjudged []string
}

// blindSpots remembers since when an alert could not be judged on each node.
type blindSpots map[string]blindSpot

type blindSpot struct {
	since time.Time
	// fromStart is set if this process has never judged the node, and so cannot know what fires there.
	fromStart bool
}

// view is what one alert has been able to see.
type view struct {
	judged, everJudged bool
	spots              blindSpots
}

func (v *view) sees(node string) bool {
	_, blind := v.spots[node]
	return v.judged && !blind
}

func (v *view) update(now time.Time, d *Definition, c *state.Cluster, results map[*check.Check]*check.Result, uptime time.Duration) {
	// Where checks share a problem, one may be for a source that this cluster lacks.
	ran := slices.DeleteFunc(slices.Clone(d.checks), func(ch *check.Check) bool { return results[ch].Skipped })
	v.judged = !slices.ContainsFunc(ran, func(ch *check.Check) bool { return results[ch].Blind })
	if len(ran) == 0 && len(d.checks) > 0 || uptime < d.Warmup {
		v.judged = false
	} else if d.Judged != nil {
		v.judged = d.Judged(c, v.judged)
	}
	if !v.judged {
		return
	}
	before, byNode := v.spots, d.HasLabel(check.ByNode.Name)
	v.spots = blindSpots{}
	for _, ch := range ran {
		for _, entry := range results[ch].Unchecked {
			if entry.Skipped || (entry.Node != "" && !byNode) {
				continue
			}
			spot, known := before[entry.Node]
			if !known {
				spot = blindSpot{now, !v.everJudged}
			}
			v.spots[entry.Node] = spot
		}
	}
	v.everJudged = true
}

// maxUnjudged limits the series of one alert. Past it, the alert is held on every node.
const maxUnjudged = 100

// sight leaves out the nodes that no alert can be firing on, which in an outage are thousands.
func (v *view) sight(now time.Time, d *Definition, tracked func(node string) (known, present bool)) sight {
	s := sight{alert: d, judged: v.judged}
	if !v.judged {
		return s
	}
	for node, spot := range v.spots {
		if known, present := tracked(node); !present && (known || spot.fromStart || d.Probed) && now.Sub(spot.since) < HoldLimit {
			s.unjudged = append(s.unjudged, node)
		}
	}
	if len(s.unjudged) > maxUnjudged {
		return sight{alert: d}
	}
	return s
}
