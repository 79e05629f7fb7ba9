package state

import (
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// Version is a node's release and platform.
type Version struct {
	Tag       string
	Container bool
}

// Talos's own words.
const (
	ServiceRunning = "Running"
	StageRunning   = "running"
	EtcdService    = "etcd"
	KubeletService = "kubelet"
)

// Service is one of Talos's services.
type Service struct {
	ID string
	// State is as Talos words it, such as "Running".
	State string
	// Unhealthy is false for a service with no health check, or no result yet;
	// Healthy is false for those too.
	Healthy, Unhealthy bool
	// HealthMessage explains Unhealthy, and LastEvent the State.
	HealthMessage, LastEvent string
	// EventAt is the time of LastEvent. Since is too, unless it was Unhealthy before.
	EventAt, Since time.Time
	// Started is when its latest run began. Cycle is the time from start to start,
	// if it had been started again and again until then.
	Started time.Time
	Cycle   time.Duration
	// LastExit is the event of the latest run that ended by itself, unless Talos
	// has stopped the service since. Exited is when.
	LastExit string
	Exited   time.Time
}

// Looping reports that a service that runs is not likely to for long. One that
// used to exit by itself is trusted again once it passes its health check.
func (s Service) Looping(now time.Time) bool {
	return s.Cycle > 0 && now.Sub(s.Started).Abs() < s.Cycle*3/2 && (s.LastExit == "" || !s.Healthy)
}

// Restarting reports that the service has just exited by itself, and is started again.
func (s Service) Restarting(now time.Time) bool {
	return s.State == "Waiting" && strings.Contains(s.LastEvent, "going to restart") ||
		s.State == ServiceRunning && s.LastExit != "" && (now.Sub(s.Exited) < time.Minute || s.Looping(now))
}

// Machine is a node's MachineStatus.
type Machine struct {
	// Stage is as Talos words it, such as "running" or "shutting down".
	Stage string
	// StageSince survives a restart of the exporter as far as Talos tells:
	// the boot time while booting, else the status's last change when the stage
	// was first seen.
	StageSince time.Time
	Booted     time.Time
	Ready      bool
	Unmet      []Condition
}

// Condition is a condition for readiness that is not met.
type Condition struct {
	Name, Reason string
}

// KubeletCSRDiagnostic is raised while nothing approves the kubelet's serving certificate.
const KubeletCSRDiagnostic = "kubelet-csr"

// Diagnostic is a problem that Talos found by itself.
type Diagnostic struct {
	ID, Message string
	Details     []string
	Since       time.Time
}

// Disk is the size of the EPHEMERAL volume.
type Disk struct {
	Bytes uint64
	// Filesystem is set where Talos is too old to give the partition's size.
	Filesystem bool
}

// ControllerFailure is a controller's latest unbroken run of errors, if it had
// not ended when the log was last read. While there is one, from a controller
// that is not ignored, the log is read every interval.
type ControllerFailure struct {
	Controller  string
	Cause       finding.Cause
	Message     string
	Count       int
	First, Last time.Time
	// Ignored is set if the configuration lets this controller fail.
	Ignored bool
}
