package read

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/host"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Etcd asks only what etcd can answer: the other calls would wait out their
// deadlines, and add to the load of a member that is struggling.
func Etcd(c Client, node *state.TalosNode) state.Etcd {
	var etcd state.Etcd
	service := state.Service{State: "Running", Healthy: true}
	if node.Services.Err() == nil {
		service = state.Service{State: "absent"}
		if i := slices.IndexFunc(node.Services.Data, func(s state.Service) bool { return s.ID == "etcd" }); i >= 0 {
			service = node.Services.Data[i]
		}
	}
	if service.State == "Running" {
		etcd.Status = state.Outcome(readEtcdStatus(c, node.Version.Data))
	} else {
		etcd.Status.SetErr(fmt.Errorf("%w: its service is %s", state.ErrEtcdUnable, service.State))
	}

	if why := whyNotAsk(etcd.Status, service); why != nil {
		etcd.Members.SetErr(why)
		etcd.Alarms.SetErr(why)
	} else {
		Together(
			func() { etcd.Members = state.Outcome(readEtcdMembers(c)) },
			func() { etcd.Alarms = state.Outcome(readEtcdAlarms(c, node.Version.Data)) },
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

func readEtcdStatus(c Client, version state.Version) (state.EtcdStatus, error) {
	reply, err := Call(c, machine.MachineService_EtcdStatus_FullMethodName, &emptypb.Empty{}, &machine.EtcdStatusResponse{})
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
	if errors.Is(err, state.ErrDenied) && (isBefore(version, "1.9.6") || isBefore(version, "1.10.1") && !isBefore(version, "1.10.0")) {
		return fmt.Errorf("%w: %s keeps it for os:operator", state.ErrUnavailable, version.Tag)
	}
	return err
}

func readEtcdMembers(c Client) ([]state.EtcdMember, error) {
	reply, err := Call(c, machine.MachineService_EtcdMemberList_FullMethodName, &machine.EtcdMemberListRequest{QueryLocal: true}, &machine.EtcdMemberListResponse{})
	if err != nil {
		return nil, fmt.Errorf("listing etcd's members: %w", err)
	}
	var members []state.EtcdMember
	for _, m := range AtMost(reply.GetMembers(), maxEntries) {
		entry := state.EtcdMember{ID: m.GetId(), Hostname: redact.Name(m.GetHostname()), Learner: m.GetIsLearner()}
		for _, peer := range AtMost(m.GetPeerUrls(), maxEntries) {
			if parsed, err := url.Parse(peer); err == nil {
				entry.PeerHosts = host.Append(entry.PeerHosts, parsed.Hostname())
			}
		}
		members = append(members, entry)
	}
	slices.SortFunc(members, func(a, b state.EtcdMember) int { return cmp.Compare(a.ID, b.ID) })
	return members, nil
}

func readEtcdAlarms(c Client, version state.Version) ([]state.EtcdAlarm, error) {
	reply, err := Call(c, machine.MachineService_EtcdAlarmList_FullMethodName, &emptypb.Empty{}, &machine.EtcdAlarmListResponse{})
	if err != nil {
		return nil, fmt.Errorf("listing etcd's alarms: %w", deniedByDesign(err, version))
	}
	var alarms []state.EtcdAlarm
	for _, alarm := range AtMost(reply.GetMemberAlarms(), maxEntries) {
		if alarm.GetAlarm() != machine.EtcdMemberAlarm_NONE {
			alarms = append(alarms, state.EtcdAlarm{MemberID: alarm.GetMemberId(), Name: alarm.GetAlarm().String()})
		}
	}
	return alarms, nil
}
