package check

// Verdict is the outcome of a check, for the cluster or for one node.
type Verdict string

// The verdicts.
const (
	Passing   Verdict = "passing"
	Failing   Verdict = "failing"
	Undecided Verdict = "unchecked"
	Skipped   Verdict = "skipped"
)

// Health is one check of talosctl health.
type Health struct {
	// Name is the value of the check label, and Upstream what talosctl calls it.
	Name, Upstream string
	Verdict        Verdict
	// Nodes has an entry for each node that the check applies to.
	Nodes map[string]Verdict
}
