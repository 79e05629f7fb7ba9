package talos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	cosi "github.com/cosi-project/runtime/api/v1alpha1"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Bounds on what one node can make the exporter keep.
const (
	maxServices = 128
	maxEntries  = 32
)

func atMost[T any](items []T, limit int) []T {
	return items[:min(len(items), limit)]
}

func cleanAll(texts []string) []string {
	var cleaned []string
	for _, text := range atMost(texts, maxEntries) {
		cleaned = append(cleaned, redact.Text(text))
	}
	return cleaned
}

// serviceList is a node's services, and what their histories tell.
type serviceList struct {
	services []state.Service
	// boot is when machined started, which tells one boot or machine from another.
	boot time.Time
	// etcdHasRun is false while etcd waits to join or to be bootstrapped.
	etcdHasRun bool
}

func readServices(ctx context.Context, r *route) (serviceList, error) {
	reply, err := ask(ctx, r, r.machine().ServiceList, &emptypb.Empty{})
	if err != nil {
		return serviceList{}, fmt.Errorf("listing services: %w", err)
	}
	infos := atMost(reply.GetServices(), maxServices)
	result := serviceList{services: make([]state.Service, 0, len(infos))}
	for _, info := range infos {
		result.services = append(result.services, serviceOf(info))
		switch events := info.GetEvents().GetEvents(); {
		case info.GetId() == "machined" && len(events) > 0:
			result.boot = timeOf(events[0].GetTs())
		case info.GetId() == "etcd":
			result.etcdHasRun = slices.ContainsFunc(events, func(event *machine.ServiceEvent) bool { return event.GetState() == "Running" })
		}
	}
	slices.SortFunc(result.services, func(a, b state.Service) int { return cmp.Compare(a.ID, b.ID) })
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
		service.LastEvent, service.Since = redact.Text(last.GetMsg()), timeOf(last.GetTs())
	}
	// A crash loop logs an event every few seconds, and stays unhealthy throughout.
	if changed := timeOf(health.GetLastChange()); service.Unhealthy && !changed.IsZero() {
		service.Since = changed
	}
	return service
}

func sameServiceStates(a, b []state.Service) bool {
	return slices.EqualFunc(a, b, func(a, b state.Service) bool {
		return a.ID == b.ID && a.State == b.State && a.Healthy == b.Healthy && a.Since.Equal(b.Since)
	})
}

func readMachine(ctx context.Context, r *route, before state.Machine) (state.Machine, error) {
	var spec struct {
		Stage  string `yaml:"stage"`
		Status struct {
			Ready bool              `yaml:"ready"`
			Unmet []state.Condition `yaml:"unmetConditions"`
		} `yaml:"status"`
	}
	meta, err := get(ctx, r, machineStatusKey, &spec)
	if err != nil {
		return state.Machine{}, err
	}
	m := state.Machine{Stage: redact.Name(spec.Stage), Booted: timeOf(meta.GetCreated()), Ready: spec.Status.Ready}
	for _, unmet := range atMost(spec.Status.Unmet, maxEntries) {
		m.Unmet = append(m.Unmet, state.Condition{Name: redact.Name(unmet.Name), Reason: redact.Text(unmet.Reason)})
	}
	switch {
	case m.Stage == "booting":
		m.StageSince = m.Booted
	case m.Stage == before.Stage && m.Booted.Equal(before.Booted):
		m.StageSince = before.StageSince
	default:
		m.StageSince = timeOf(meta.GetUpdated())
	}
	return m, nil
}

func sameMachineState(a, b state.Machine) bool {
	return a.Stage == b.Stage && a.Ready == b.Ready && slices.Equal(a.Unmet, b.Unmet)
}

func readTimeSynced(ctx context.Context, r *route) (bool, error) {
	var spec struct {
		Synced   bool `yaml:"synced"`
		Disabled bool `yaml:"syncDisabled"`
	}
	_, err := get(ctx, r, timeStatusKey, &spec)
	return spec.Synced || spec.Disabled, err
}

func readDiagnostics(ctx context.Context, r *route) ([]state.Diagnostic, error) {
	diagnostics, err := list(ctx, r, diagnosticsKey, func(resource *cosi.Resource) (state.Diagnostic, error) {
		var spec struct {
			Message string   `yaml:"message"`
			Details []string `yaml:"details"`
		}
		err := decodeSpec(resource, &spec)
		return state.Diagnostic{
			ID:      redact.Name(resource.GetMetadata().GetId()),
			Message: redact.Text(spec.Message),
			Details: cleanAll(spec.Details),
			Since:   timeOf(resource.GetMetadata().GetCreated()),
		}, err
	})
	return slices.Clone(atMost(diagnostics, maxEntries)), err
}

func readMemory(ctx context.Context, r *route) (uint64, error) {
	reply, err := ask(ctx, r, r.machine().Memory, &emptypb.Empty{})
	if err != nil {
		return 0, fmt.Errorf("reading memory: %w", err)
	}
	return reply.GetMeminfo().GetMemtotal() << 10, nil
}

func readDisk(ctx context.Context, r *route, version state.Version) (state.Disk, error) {
	if version.Container {
		return state.Disk{}, fmt.Errorf("%w: a container has no disk", state.ErrUnavailable)
	}
	var volume struct {
		Size uint64 `yaml:"size"`
	}
	_, err := get(ctx, r, volumeKey, &volume)
	if optional(err) != nil || volume.Size > 0 {
		return state.Disk{Bytes: volume.Size}, err
	}
	return readFilesystem(ctx, r)
}

// readFilesystem stands in for the volume's status, which Talos has from 1.8.
func readFilesystem(ctx context.Context, r *route) (state.Disk, error) {
	var mount struct {
		Source string `yaml:"source"`
	}
	if _, err := get(ctx, r, mountKey, &mount); err != nil {
		return state.Disk{}, err
	}
	reply, err := ask(ctx, r, r.machine().Mounts, &emptypb.Empty{})
	if err != nil {
		return state.Disk{}, fmt.Errorf("listing mounts: %w", err)
	}
	for _, stat := range reply.GetStats() {
		if stat.GetFilesystem() == mount.Source {
			return state.Disk{Bytes: stat.GetSize(), Filesystem: true}, nil
		}
	}
	return state.Disk{}, errors.New("EPHEMERAL is not mounted")
}
