package cause

import (
	"hash/maphash"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// Diagnosis is what a sandbox error shows.
type Diagnosis struct {
	Cause  finding.Cause
	Plugin string
}

const maxWordings = 4096

// A Diagnoser reads each wording of a sandbox error once, since an outage repeats
// a few of them without end. The zero value is ready, and is not safe for
// concurrent use.
type Diagnoser struct {
	hash  maphash.Hash
	known map[uint64]Diagnosis
}

// Diagnose is Classify and Plugin together. The wording that it returns is equal
// for messages that differ only in their ids and in the pod's name, if given.
func (d *Diagnoser) Diagnose(message, pod string) (found Diagnosis, wording uint64) {
	wording = d.wording(message, pod)
	found, known := d.known[wording]
	if !known {
		if d.known == nil || len(d.known) >= maxWordings {
			d.known = map[uint64]Diagnosis{}
		}
		found = Diagnosis{Classify(SandboxMessage, message), Plugin(message)}
		d.known[wording] = found
	}
	return found, wording
}

func (d *Diagnoser) wording(text, pod string) uint64 {
	const shortestID, longestWord = 32, 4
	if len(pod) > longestWord {
		text = strings.ReplaceAll(text, pod, "")
	}
	d.hash.Reset()
	hashed, run := 0, 0
	for i := range len(text) {
		if inID[text[i]] {
			run++
			continue
		}
		if run >= shortestID {
			_, _ = d.hash.WriteString(text[hashed : i-run])
			hashed = i
		}
		run = 0
	}
	_, _ = d.hash.WriteString(text[hashed:])
	return d.hash.Sum64()
}

var inID = func() (table [256]bool) {
	for _, c := range "0123456789abcdef-" {
		table[c] = true
	}
	return table
}()
