package read

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/blang/semver/v4"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

const maxServices = 128

// What changes along with Services and Machine.
var (
	ServicesKey      = Key{"runtime", "Services.v1alpha1.talos.dev", ""}
	MachineStatusKey = Key{"runtime", "MachineStatuses.runtime.talos.dev", "machine"}
)

// ServiceList is a node's services, and what their histories tell.
type ServiceList struct {
	Services []state.Service
	// Boot is when machined started, which tells one boot or machine from another.
	Boot time.Time
	// EtcdHasRun is false while etcd waits to join or to be bootstrapped.
	EtcdHasRun bool
}

// Services lists a node's services.
func Services(c Client) (ServiceList, error) {
	reply, err := Call(c, machine.MachineService_ServiceList_FullMethodName, &emptypb.Empty{}, &machine.ServiceListResponse{})
	if err != nil {
		return ServiceList{}, fmt.Errorf("listing services: %w", err)
	}
	infos := AtMost(reply.GetServices(), maxServices)
	result := ServiceList{Services: make([]state.Service, 0, len(infos))}
	for _, info := range infos {
		result.Services = append(result.Services, serviceOf(info))
		switch events := info.GetEvents().GetEvents(); {
		case info.GetId() == "machined" && len(events) > 0:
			result.Boot = TimeOf(events[0].GetTs())
		case info.GetId() == "etcd":
			result.EtcdHasRun = slices.ContainsFunc(events, func(event *machine.ServiceEvent) bool { return event.GetState() == "Running" })
		}
	}
	slices.SortFunc(result.Services, func(a, b state.Service) int { return cmp.Compare(a.ID, b.ID) })
	return result, nil
}

func serviceOf(info *machine.ServiceInfo) state.Service {
	health := info.GetHealth()
	judged := health != nil && !health.GetUnknown()
	service := state.Service{
		ID:        redact.Name(info.GetId()),
		State:     redact.Name(info.GetState()),
		Healthy:   judged && health.GetHealthy(),
		Unhealthy: judged && !health.GetHealthy(),
	}
	if service.Unhealthy {
		service.HealthMessage = redact.Text(health.GetLastMessage())
	}
	if events := info.GetEvents().GetEvents(); len(events) > 0 {
		last := events[len(events)-1]
		service.LastEvent, service.EventAt, service.Since = redact.Text(last.GetMsg()), TimeOf(last.GetTs()), TimeOf(last.GetTs())
	}
	addHistory(&service, info.GetEvents().GetEvents())
	// A crash loop logs an event every few seconds, and stays unhealthy throughout.
	if changed := TimeOf(health.GetLastChange()); service.Unhealthy && !changed.IsZero() {
		service.Since = changed
	}
	return service
}

func addHistory(service *state.Service, events []*machine.ServiceEvent) {
	const loopStarts, loopWindow = 5, 10 * time.Minute
	starts, stopped := 0, false
	for _, event := range slices.Backward(events) {
		switch at, message := TimeOf(event.GetTs()), event.GetMsg(); {
		case strings.HasPrefix(message, "Sending SIG"):
			stopped = true
		case strings.HasPrefix(message, "Started task "), strings.HasPrefix(message, "Process ") && strings.Contains(message, " started with PID "):
			service.Started = cmp.Or(service.Started, at)
			if starts++; starts == loopStarts && service.Started.Sub(at) < loopWindow {
				service.Cycle = service.Started.Sub(at) / (loopStarts - 1)
			}
		case !stopped && service.LastExit == "" && (strings.Contains(message, "going to restart") || strings.HasPrefix(message, "Failed running service")):
			service.LastExit, service.Exited = redact.Text(message), at
		}
	}
}

// Machine reads a node's status, given what it was before.
func Machine(c Client, before state.Machine) (state.Machine, error) {
	var spec struct {
		Stage  string `yaml:"stage"`
		Status struct {
			Ready bool              `yaml:"ready"`
			Unmet []state.Condition `yaml:"unmetConditions"`
		} `yaml:"status"`
	}
	resource, err := Get(c, MachineStatusKey, &spec)
	if err != nil {
		return state.Machine{}, err
	}
	m := state.Machine{Stage: redact.Name(spec.Stage), Booted: resource.Created, Ready: spec.Status.Ready}
	for _, unmet := range AtMost(spec.Status.Unmet, maxEntries) {
		m.Unmet = append(m.Unmet, state.Condition{Name: redact.Name(unmet.Name), Reason: redact.Text(unmet.Reason)})
	}
	switch {
	case m.Stage == "booting":
		m.StageSince = m.Booted
	case m.Stage == before.Stage && m.Booted.Equal(before.Booted):
		m.StageSince = before.StageSince
	default:
		m.StageSince = resource.Updated
	}
	return m, nil
}

// Version reads a node's release and platform.
func Version(c Client) (state.Version, error) {
	reply, err := Call(c, machine.MachineService_Version_FullMethodName, &emptypb.Empty{}, &machine.VersionResponse{})
	return state.Version{Tag: redact.Name(reply.GetVersion().GetTag()), Container: reply.GetPlatform().GetMode() == "container"}, err
}

// isBefore takes a pre-release for its release, and is false of an unknown version.
func isBefore(version state.Version, release string) bool {
	v, err := semver.ParseTolerant(version.Tag)
	v.Pre = nil
	return err == nil && v.LT(semver.MustParse(release))
}
