package standin

import (
	"context"
	"crypto/tls"
	"fmt"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
)

// Etcd is the real etcd member behind a control plane.
type Etcd struct {
	// ClientURL is a loopback URL.
	ClientURL string
	// TLS is needed for an https URL.
	TLS *tls.Config
	// QuotaBytes, if set, shows as quota-backend-bytes in the etcd Spec and in Processes. The member is not told.
	QuotaBytes int64
}

// SetEtcd bootstraps a control plane, or gives it another member, and returns
// after the first health check. From then on the etcd service is Running, and
// healthy while the member serves linearizable reads. The zero Etcd detaches
// the member: the service is Preparing, and etcd calls block.
func (n *Node) SetEtcd(member Etcd) error { return n.attachEtcd(member, time.Now()) }

func (n *Node) attachEtcd(member Etcd, since time.Time) error {
	if !n.ControlPlane() {
		return fmt.Errorf("node %q is a worker and runs no etcd", n.Name())
	}
	condition := Service{State: StatePreparing, Message: "Running pre state"}
	if member.ClientURL != "" {
		if _, err := parseLoopbackURL(member.ClientURL); err != nil {
			return fmt.Errorf("etcd of node %q: %w", n.Name(), err)
		}
		condition = Service{State: StateRunning}
	}
	checked := make(chan struct{})
	n.update(func() {
		if n.stopEtcdCheck != nil {
			n.stopEtcdCheck()
		}
		n.etcd, n.etcdMemberID = member, 0
		n.setService("etcd", condition, since)
		if member.ClientURL == "" || n.gone {
			close(checked)
			return
		}
		var ctx context.Context
		ctx, n.stopEtcdCheck = context.WithCancel(context.Background())
		n.cluster.checks.Go(func() {
			n.checkEtcd(ctx, member, since)
			close(checked)
			for sleep(ctx, n.cluster.config.EtcdCheckInterval) {
				n.checkEtcd(ctx, member, time.Now())
			}
		})
	})
	<-checked
	return nil
}

func (n *Node) checkEtcd(ctx context.Context, member Etcd, at time.Time) {
	bounded, cancel := context.WithTimeout(ctx, n.cluster.config.EtcdCheckTimeout)
	defer cancel()
	reply, err := askEtcd(member.TLS, []string{member.ClientURL}, func(client *clientv3.Client) (*clientv3.GetResponse, error) {
		return client.Get(bounded, "health")
	})
	condition := Service{State: StateRunning, Health: Healthy}
	if err != nil {
		condition.Health, condition.Message = Unhealthy, err.Error()
	}

	defer n.lock()()
	current := n.currentServices()["etcd"]
	if ctx.Err() != nil || current == nil || current.State != StateRunning {
		return
	}
	if err == nil && n.etcdMemberID == 0 {
		n.etcdMemberID = reply.Header.MemberId
	} else if current.Service == condition {
		return
	}
	n.setService("etcd", condition, at)
	n.refresh()
}

func sleep(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}

// askEtcd uses etcd's own client and a new connection for each call, as Talos
// does, so the retries, hangs and errors are the real ones.
func askEtcd[T any](tlsConfig *tls.Config, urls []string, ask func(*clientv3.Client) (*T, error)) (*T, error) {
	client, err := clientv3.New(clientv3.Config{Endpoints: urls, TLS: tlsConfig, Logger: zap.NewNop()})
	if err != nil {
		return nil, fmt.Errorf("failed to create etcd client: %w", err)
	}
	defer func() { _ = client.Close() }()
	return ask(client)
}

// serveEtcd asks the target's member or, unless local, that of any control plane.
func serveEtcd[T any](ctx context.Context, what string, local bool, ask func(*clientv3.Client) (*T, error)) (*T, error) {
	n := targetOf(ctx)
	if !n.ControlPlane() {
		return nil, status.Errorf(codes.Unimplemented, "%s is only available on control plane nodes", what)
	}
	var (
		urls      []string
		tlsConfig *tls.Config
	)
	unlock := n.lock()
	for _, other := range n.cluster.controlPlanes {
		service := other.currentServices()["etcd"]
		if (other == n || !local) && other.etcd.ClientURL != "" && service != nil && service.State == StateRunning {
			urls, tlsConfig = append(urls, other.etcd.ClientURL), other.etcd.TLS
		}
	}
	unlock()

	if len(urls) == 0 {
		<-ctx.Done()
		return nil, status.FromContextError(ctx.Err()).Err()
	}
	reply, err := askEtcd(tlsConfig, urls, ask)
	if deadline, ok := ctx.Deadline(); err != nil && ok && !time.Now().Before(deadline) {
		// Behind a real proxy the caller's own deadline always comes first.
		return nil, status.FromContextError(context.DeadlineExceeded).Err()
	}
	return reply, err
}

func (machineServer) EtcdStatus(ctx context.Context, _ *emptypb.Empty) (*machine.EtcdStatusResponse, error) {
	return serveEtcd(ctx, "etcd status", true, func(client *clientv3.Client) (*machine.EtcdStatusResponse, error) {
		reply, err := client.Status(ctx, client.Endpoints()[0])
		if err != nil {
			return nil, fmt.Errorf("failed to query etcd status: %w", err)
		}
		member := &machine.EtcdMemberStatus{
			MemberId: reply.Header.MemberId, Leader: reply.Leader, IsLearner: reply.IsLearner,
			ProtocolVersion: reply.Version, Errors: reply.Errors,
			DbSize: reply.DbSize, DbSizeInUse: reply.DbSizeInUse,
			RaftTerm: reply.RaftTerm, RaftIndex: reply.RaftIndex, RaftAppliedIndex: reply.RaftAppliedIndex,
		}
		n := targetOf(ctx)
		defer n.lock()()
		if n.version.since(11) {
			member.StorageVersion = reply.StorageVersion
		}
		return &machine.EtcdStatusResponse{Messages: []*machine.EtcdStatus{{MemberStatus: member}}}, nil
	})
}

func (machineServer) EtcdMemberList(ctx context.Context, request *machine.EtcdMemberListRequest) (*machine.EtcdMemberListResponse, error) {
	return serveEtcd(ctx, "member list", request.GetQueryLocal(), func(client *clientv3.Client) (*machine.EtcdMemberListResponse, error) {
		reply, err := client.MemberList(clientv3.WithRequireLeader(ctx))
		if err != nil {
			return nil, err
		}
		list := &machine.EtcdMembers{}
		for _, member := range reply.Members {
			list.LegacyMembers = append(list.LegacyMembers, member.Name)
			list.Members = append(list.Members, &machine.EtcdMember{
				Id: member.ID, Hostname: member.Name, IsLearner: member.IsLearner,
				PeerUrls: member.PeerURLs, ClientUrls: member.ClientURLs,
			})
		}
		return &machine.EtcdMemberListResponse{Messages: []*machine.EtcdMembers{list}}, nil
	})
}

func (machineServer) EtcdAlarmList(ctx context.Context, _ *emptypb.Empty) (*machine.EtcdAlarmListResponse, error) {
	return serveEtcd(ctx, "etcd alarm list", true, func(client *clientv3.Client) (*machine.EtcdAlarmListResponse, error) {
		reply, err := client.AlarmList(ctx)
		if err != nil {
			return nil, fmt.Errorf("failed to list etcd alarms: %w", err)
		}
		list := &machine.EtcdAlarm{}
		for _, alarm := range reply.Alarms {
			kind := machine.EtcdMemberAlarm_AlarmType(machine.EtcdMemberAlarm_AlarmType_value[alarm.Alarm.String()])
			list.MemberAlarms = append(list.MemberAlarms, &machine.EtcdMemberAlarm{MemberId: alarm.MemberID, Alarm: kind})
		}
		return &machine.EtcdAlarmListResponse{Messages: []*machine.EtcdAlarm{list}}, nil
	})
}
