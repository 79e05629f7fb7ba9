package finding

// Cause is why it is wrong.
type Cause string

// The causes that every problem can have.
const (
	// Unknown means that there is no evidence of a cause.
	Unknown Cause = "unknown"
	// Other means that there is evidence, and it is not recognised.
	Other Cause = "other"
)

// NoEvidence explains Unknown.
var NoEvidence = CauseEntry{Cause: Unknown, Meaning: "Nothing that the exporter can read says why."}

// CauseEntry explains one cause.
type CauseEntry struct {
	Cause Cause
	// Title, if set, replaces the problem's.
	Title   string
	Meaning string
	Steps   []Step
	// Patterns are regular expressions that recognise the cause in a message
	// of its family. The first entry of a family's table to match wins.
	Patterns []string
	// Transient are patterns too, for what healthy nodes log in passing.
	Transient []string
	// UsualAtStartup marks a cause that healthy nodes log while they boot.
	UsualAtStartup bool
}
