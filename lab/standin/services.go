package standin

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// ServiceState is a state of Talos's service runner.
type ServiceState string

// The service states. A service in a crash loop is Waiting and Unhealthy.
const (
	StateStarting  ServiceState = "Starting"
	StatePreparing ServiceState = "Preparing"
	StateWaiting   ServiceState = "Waiting"
	StateRunning   ServiceState = "Running"
	StateStopping  ServiceState = "Stopping"
	StateFinished  ServiceState = "Finished"
	StateFailed    ServiceState = "Failed"
	StateSkipped   ServiceState = "Skipped"
)

// Health is the result of a service's health check.
type Health int

// HealthUnknown is for a service that has no check, or whose check has yet to run.
const (
	HealthUnknown Health = iota
	Healthy
	Unhealthy
)

// Service is the condition of one service.
type Service struct {
	State  ServiceState
	Health Health
	// Message is why the health check fails, or else the text of the event that led to this state.
	Message string
}

const keptServiceEvents = 64

type service struct {
	Service
	healthChanged time.Time
	events        []serviceEvent
}

type serviceEvent struct {
	at      time.Time
	state   ServiceState
	message string
}

// SetService adds or changes a service and records an event. While etcd is
// Running and has a member, the member's health check overrules the Health given here.
func (n *Node) SetService(id string, condition Service) {
	n.update(func() { n.setService(id, condition, time.Now()) })
}

// RemoveService unregisters a service.
func (n *Node) RemoveService(id string) {
	n.update(func() {
		n.services = n.currentServices()
		delete(n.services, id)
	})
}

// Service returns a service's condition, and whether the node has that service.
func (n *Node) Service(id string) (Service, bool) {
	defer n.lock()()
	if s := n.currentServices()[id]; s != nil {
		return s.Service, true
	}
	return Service{}, false
}

func (n *Node) setService(id string, condition Service, at time.Time) {
	n.services = n.currentServices()
	if n.services[id] == nil {
		n.services[id] = preparingService(at)
	}
	n.services[id].set(id, condition, at)
	if id == "etcd" {
		n.etcdWasHealthy = condition.State == StateRunning && (n.etcdWasHealthy || condition.Health == Healthy)
		n.bootstrapped = n.bootstrapped || n.etcdWasHealthy
	}
}

func (s *service) set(id string, next Service, at time.Time) {
	if next == s.Service {
		return
	}
	record := func(message string) {
		s.events = append(s.events, serviceEvent{at: at, state: next.State, message: message})
		s.events = s.events[max(0, len(s.events)-keptServiceEvents):]
	}
	started := next.State == StateRunning && s.State != StateRunning
	if started {
		record(fmt.Sprintf("Started task %s (PID 2048) for container %[1]s", id))
	}
	switch {
	case next.State != StateRunning:
		record(next.Message)
	case next.Health == Healthy:
		record("Health check successful")
	case next.Health == Unhealthy:
		record("Health check failed: " + next.Message)
	}
	if next.Health != s.Health {
		s.healthChanged = at
	}
	s.Service = next
}

// hasRun reports whether the service ever had a process, and so has a log.
func (s *service) hasRun() bool {
	return s.State != StatePreparing || slices.ContainsFunc(s.events, func(e serviceEvent) bool { return e.state == StateRunning })
}

func preparingService(at time.Time) *service {
	return &service{Service: Service{State: StatePreparing}, events: []serviceEvent{
		{at, StateStarting, "Starting service"},
		{at, StateWaiting, `Waiting for service "containerd" to be "up", network`},
		{at, StatePreparing, "Running pre state"},
	}}
}

// currentServices returns the node's services. Until one changes they are
// made afresh for each call, so that an idle node keeps none in memory.
func (n *Node) currentServices() map[string]*service {
	if n.services != nil {
		return n.services
	}
	services := map[string]*service{}
	run := func(health Health, ids ...string) {
		for _, id := range ids {
			services[id] = preparingService(n.booted)
			services[id].set(id, Service{State: StateRunning, Health: health}, n.booted)
		}
	}
	run(Healthy, "apid", "containerd", "cri", "kubelet", "machined")
	if n.ControlPlane() {
		run(Healthy, "trustd")
		services["etcd"] = preparingService(n.booted)
	}
	if n.config.NoKubernetes {
		delete(services, "kubelet")
		delete(services, "etcd")
	}
	if n.config.Platform == Metal {
		run(HealthUnknown, "dashboard")
		run(Healthy, "udevd")
		if n.version.since(7) {
			run(Healthy, "syslogd")
		}
		if n.version.since(9) {
			run(Healthy, "auditd")
		}
	}
	return services
}

func (n *Node) serviceList() []*machine.ServiceInfo {
	services := n.currentServices()
	list := make([]*machine.ServiceInfo, 0, len(services))
	for _, id := range slices.Sorted(maps.Keys(services)) {
		s := services[id]
		info := &machine.ServiceInfo{
			Id:     id,
			State:  string(s.State),
			Events: &machine.ServiceEvents{},
			Health: &machine.ServiceHealth{Unknown: s.Health == HealthUnknown, Healthy: s.Health == Healthy},
		}
		if s.Health == Unhealthy {
			info.Health.LastMessage = s.Message
		}
		if !s.healthChanged.IsZero() {
			info.Health.LastChange = timestamppb.New(s.healthChanged.Add(n.clockOffset))
		}
		for _, event := range s.events {
			info.Events.Events = append(info.Events.Events, &machine.ServiceEvent{
				Msg: event.message, State: string(event.state), Ts: timestamppb.New(event.at.Add(n.clockOffset)),
			})
		}
		list = append(list, info)
	}
	return list
}
