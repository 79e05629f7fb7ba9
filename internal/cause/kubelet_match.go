package cause

import "github.com/taloshealthexporter/talos-health-exporter/internal/finding"

// Match finds this kind of failure for a log query. The Subject is the pod's
// namespace/name. Classifying and redacting are left until the line is kept.
func (k KubeletKind) Match(line []byte) (Line, bool) {
	failure, found := ParseKubeletLine(line)
	if !found || failure.Kind != k {
		return Line{}, false
	}
	match := Line{Message: failure.Error, Time: failure.Time}
	switch k {
	case MirrorRefused:
		match.Family = MirrorMessage
	case SandboxFailed:
		match.Family = SandboxMessage
	case StaticPodsRejected:
		match.Cause = finding.Other
		return match, true
	}
	match.Subject = failure.Namespace + "/" + failure.Name
	return match, failure.Name != ""
}
