package cause

import "github.com/taloshealthexporter/talos-health-exporter/internal/finding"

// Causes that state shows, and that several problems share.
const (
	NodeDown           finding.Cause = "node_down"
	ServiceNotRunning  finding.Cause = "not_running"
	HealthCheckFailing finding.Cause = "health_check_failing"
	CrashLoop          finding.Cause = "crash_loop"
	ImagePull          finding.Cause = "image_pull"
	NotReady           finding.Cause = "not_ready"
	NotRendered        finding.Cause = "not_rendered"
	StaticPodInvalid   finding.Cause = "static_pod_invalid"
	NotFound           finding.Cause = "not_found"
)
