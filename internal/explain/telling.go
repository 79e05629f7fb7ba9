package explain

import (
	"slices"
	"strings"

	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
)

const maxTelling = 5

// tellingLines are the errors that show no cause: the fatal ones, then the latest.
type tellingLines []cause.Line

func (t *tellingLines) add(line cause.Line) {
	line.Message = line.Message[:min(len(line.Message), 8*redact.MaxText)]
	lines := slices.DeleteFunc(*t, func(old cause.Line) bool { return isRepeat(old.Message, line.Message) })
	if len(lines) == maxTelling {
		oldest := slices.IndexFunc(lines, func(old cause.Line) bool { return old.Weight != cause.Fatal })
		if oldest < 0 && line.Weight != cause.Fatal {
			return
		}
		lines = slices.Delete(lines, max(oldest, 0), max(oldest, 0)+1)
	}
	*t = append(lines, cause.Line{Weight: line.Weight, Message: strings.Clone(line.Message)})
}

// isRepeat goes by how two messages start, which is cheap, and enough.
func isRepeat(a, b string) bool {
	const enough = 40
	return a[:min(len(a), enough)] == b[:min(len(b), enough)]
}

// Unrecognised returns the most telling of the errors that gave no finding,
// redacted, in the order that they were read.
func (e *Explainer) Unrecognised() []string {
	lines := make([]string, len(e.telling))
	for i, line := range e.telling {
		lines[i] = redact.Text(line.Message)
	}
	return lines
}
