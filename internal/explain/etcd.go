package explain

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/etcd"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// slowWrite is the time from which the API server itself calls a request slow.
const slowWrite = 500 * time.Millisecond

// trace is the slow request whose steps the API server is listing.
type trace struct {
	id, resource string
	start        time.Time
}

var (
	traceResource = regexp.MustCompile(`[ ,]resource:([\w.]{1,253})`)
	traceStart    = regexp.MustCompile(`\((\d\d-\w{3}-\d{4} [\d:.]+)\) \(total time`)
	// Only this step is etcd's alone. The others of a slow request may be
	// admission, encoding or a slow client.
	traceWrite = regexp.MustCompile(`^ *-*"(?:Txn call \w+|Transaction committed)".*? (\d+ms)`)
)

func (t *trace) slowWrites(line string) []sighting {
	steps := strings.Split(line, "Trace[")
	if len(steps) == 1 {
		return slowInEtcdLog(line)
	}
	var found []sighting
	for _, step := range steps[1:] {
		id, step, _ := strings.Cut(step, "]:")
		if id != t.id {
			*t = trace{id: id}
		}
		if strings.Contains(step, "(total time") {
			t.readHeader(step)
		}
		match := traceWrite.FindStringSubmatch(step)
		if match == nil {
			continue
		}
		if took, err := time.ParseDuration(match[1]); err == nil && took >= slowWrite {
			found = append(found, etcdSlow(t.start, fmt.Sprintf("A write of %s waited %s for etcd: Trace[%s]:%s", cmp.Or(t.resource, "an object"), took, id, step)))
		}
	}
	return found
}

func (t *trace) readHeader(step string) {
	if match := traceResource.FindStringSubmatch(step); match != nil {
		t.resource = match[1]
	}
	if match := traceStart.FindStringSubmatch(step); match != nil {
		t.start, _ = time.Parse("02-Jan-2006 15:04:05", match[1])
	}
}

// slowInEtcdLog reads etcd's own warnings. A slow read is left out, since a
// large one is slow on a healthy member too.
func slowInEtcdLog(line string) []sighting {
	message, _ := cause.JSONString(line, "msg")
	duration, _ := cause.JSONString(line, "took")
	took, err := time.ParseDuration(duration)
	if err != nil || took < slowWrite || strings.Contains(line, "read-only range") {
		return nil
	}
	// The rest of the line holds the request, which is not for showing.
	return []sighting{etcdSlow(cause.FindTime(line), fmt.Sprintf("etcd reports %q after %s.", message, took.Round(time.Millisecond)))}
}

func etcdSlow(when time.Time, text string) sighting {
	return sighting{origin: origin{time: when}, problem: etcd.EtcdSlow.ID, cause: finding.Unknown, text: text}
}

// elections are those that a member has started since it last had a leader.
type elections struct {
	count int
	last  cause.Record
}

// election reads what raft logs as mere information.
func (p *parser) election(r cause.Record) bool {
	switch {
	case strings.Contains(r.Text, "starting a new election"):
		p.elections = elections{p.elections.count + 1, r}
	case strings.Contains(r.Text, "elected leader"):
		p.elections = elections{}
	default:
		return false
	}
	return true
}

func (p *parser) reportElections() {
	// A split vote takes a second round, and seldom a third.
	const fruitless = 3
	if r := p.elections.last; p.elections.count >= fruitless {
		p.reportAt(r, sighting{
			problem: etcd.EtcdMemberUnhealthy.ID, cause: cause.EtcdNoLeader, subject: p.memberID(r), transient: true,
			text: r.Message(), note: fmt.Sprintf("The log ends after %d elections with no leader.", p.elections.count),
		})
	}
}
