package talos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/blang/semver/v4"
	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// defaultQuota is etcd's own, since Talos sets none.
const defaultQuota = 2 << 30

// readEtcd asks only what etcd can answer: the other calls would wait out their
// deadlines, and add to the load of a member that is struggling.
func readEtcd(ctx context.Context, r *route, node *state.TalosNode) state.Etcd {
	var etcd state.Etcd
	service := state.Service{State: "Running", Healthy: true}
	if node.Services.Err() == nil {
		service = state.Service{State: "absent"}
		if i := slices.IndexFunc(node.Services.Data, func(s state.Service) bool { return s.ID == "etcd" }); i >= 0 {
			service = node.Services.Data[i]
		}
	}
	if service.State == "Running" {
		etcd.Status = state.Outcome(readWitnessedStatus(ctx, r, node.Version.Data))
	} else {
		etcd.Status.SetErr(fmt.Errorf("%w: its service is %s", state.ErrEtcdUnable, service.State))
	}

	if why := whyNotAsk(etcd.Status, service); why != nil {
		etcd.Members.SetErr(why)
		etcd.Alarms.SetErr(why)
	} else {
		together(
			func() { etcd.Members = state.Outcome(readEtcdMembers(ctx, r)) },
			func() { etcd.Alarms = state.Outcome(readEtcdAlarms(ctx, r, node.Version.Data)) },
		)
	}
	return etcd
}

// whyNotAsk says why a member could not list members or alarms now.
func whyNotAsk(status state.View[state.EtcdStatus], service state.Service) error {
	forbidden := errors.Is(status.Err(), state.ErrUnavailable) || errors.Is(status.Err(), state.ErrDenied)
	switch {
	case errors.Is(status.Err(), state.ErrEtcdUnable):
		return status.Err()
	case forbidden && service.Unhealthy:
		return fmt.Errorf("%w: its service is unhealthy", state.ErrEtcdUnable)
	case forbidden:
		return nil
	case status.Err() != nil:
		return fmt.Errorf("%w: it gave no status", state.ErrEtcdUnable)
	case status.Data.Leader == 0:
		return fmt.Errorf("%w: it has no leader", state.ErrEtcdUnable)
	case status.Data.Learner:
		return fmt.Errorf("%w: it is a learner", state.ErrEtcdUnable)
	}
	return nil
}

// readWitnessedStatus lays silence to etcd only if the node answers something
// else meanwhile. An apid that has just frozen or died gives the same error.
func readWitnessedStatus(ctx context.Context, r *route, version state.Version) (state.EtcdStatus, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	nodeAnswers := func() bool {
		_, err := readVersion(ctx, &route{link: r.link, target: r.target})
		return err == nil
	}
	began, timeout := time.Now(), r.link.timeout
	var witnessed atomic.Bool
	defer time.AfterFunc(timeout/3, func() { witnessed.Store(nodeAnswers() && time.Since(began) < timeout-timeout/10) }).Stop()

	status, err := readEtcdStatus(ctx, r, version)
	if errors.Is(err, errNoAnswer) && (witnessed.Load() || time.Since(began) < timeout && nodeAnswers()) {
		return status, err
	}
	if errors.Is(err, errNoAnswer) || errors.Is(err, errEndpoint) {
		return status, fmt.Errorf("%w: the node itself did not answer", state.ErrNotRead)
	}
	return status, err
}

func readEtcdStatus(ctx context.Context, r *route, version state.Version) (state.EtcdStatus, error) {
	reply, err := ask(ctx, r, r.machine().EtcdStatus, &emptypb.Empty{})
	if err != nil {
		return state.EtcdStatus{}, fmt.Errorf("reading etcd's status: %w", deniedByDesign(err, version))
	}
	own := reply.GetMemberStatus()
	return state.EtcdStatus{
		MemberID: own.GetMemberId(), Leader: own.GetLeader(), Learner: own.GetIsLearner(),
		SizeBytes: own.GetDbSize(), InUseBytes: own.GetDbSizeInUse(),
		RaftIndex: own.GetRaftIndex(), AppliedIndex: own.GetRaftAppliedIndex(),
		Errors: cleanAll(own.GetErrors()),
	}, nil
}

// deniedByDesign knows the versions that keep etcd's status and alarms from readers.
func deniedByDesign(err error, version state.Version) error {
	v, parseErr := semver.ParseTolerant(version.Tag)
	if !errors.Is(err, state.ErrDenied) || parseErr != nil {
		return err
	}
	if v.LT(semver.Version{Major: 1, Minor: 9, Patch: 6}) || v.Major == 1 && v.Minor == 10 && v.Patch == 0 {
		return fmt.Errorf("%w: %s keeps it for os:operator", state.ErrUnavailable, version.Tag)
	}
	return err
}

func readEtcdMembers(ctx context.Context, r *route) ([]state.EtcdMember, error) {
	reply, err := ask(ctx, r, r.machine().EtcdMemberList, &machine.EtcdMemberListRequest{QueryLocal: true})
	if err != nil {
		return nil, fmt.Errorf("listing etcd's members: %w", err)
	}
	var members []state.EtcdMember
	for _, m := range atMost(reply.GetMembers(), maxEntries) {
		entry := state.EtcdMember{ID: m.GetId(), Hostname: redact.Name(m.GetHostname()), Learner: m.GetIsLearner()}
		for _, peer := range atMost(m.GetPeerUrls(), maxEntries) {
			if parsed, err := url.Parse(peer); err == nil {
				entry.PeerHosts = appendHosts(entry.PeerHosts, parsed.Hostname())
			}
		}
		members = append(members, entry)
	}
	slices.SortFunc(members, func(a, b state.EtcdMember) int { return cmp.Compare(a.ID, b.ID) })
	return members, nil
}

func readEtcdAlarms(ctx context.Context, r *route, version state.Version) ([]state.EtcdAlarm, error) {
	reply, err := ask(ctx, r, r.machine().EtcdAlarmList, &emptypb.Empty{})
	if err != nil {
		return nil, fmt.Errorf("listing etcd's alarms: %w", deniedByDesign(err, version))
	}
	var alarms []state.EtcdAlarm
	for _, alarm := range atMost(reply.GetMemberAlarms(), maxEntries) {
		if alarm.GetAlarm() != machine.EtcdMemberAlarm_NONE {
			alarms = append(alarms, state.EtcdAlarm{MemberID: alarm.GetMemberId(), Name: alarm.GetAlarm().String()})
		}
	}
	return alarms, nil
}

// etcdConfig is what Talos, rather than etcd, says about a member.
type etcdConfig struct {
	// memberID is 0 while the member is unhealthy, when Talos withdraws it.
	memberID uint64
	// quota is 0 where it is turned off.
	quota int64
}

func readEtcdConfig(ctx context.Context, r *route) (etcdConfig, error) {
	var (
		errs [2]error
		spec struct {
			ExtraArgs map[string]yaml.Node `yaml:"extraArgs"`
		}
		local struct {
			ID string `yaml:"memberID"`
		}
	)
	together(
		func() { _, errs[0] = get(ctx, r, etcdSpecKey, &spec) },
		func() { _, errs[1] = get(ctx, r, etcdMemberKey, &local) },
	)
	config := etcdConfig{quota: quotaOf(spec.ExtraArgs["quota-backend-bytes"])}
	if id, err := strconv.ParseUint(local.ID, 16, 64); err == nil {
		config.memberID = id
	}
	return config, cmp.Or(optional(errs[0]), optional(errs[1]))
}

// quotaOf reads an argument, which is a string up to Talos 1.12 and
// {values: [...]} after. The last value is the one that etcd uses.
func quotaOf(argument yaml.Node) int64 {
	for len(argument.Content) > 0 {
		argument = *argument.Content[len(argument.Content)-1]
	}
	quota, err := strconv.ParseInt(argument.Value, 0, 64)
	if err != nil || quota == 0 {
		return defaultQuota
	}
	return max(quota, 0)
}
