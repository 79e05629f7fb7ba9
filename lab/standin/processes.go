package standin

import (
	"context"
	"fmt"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"google.golang.org/protobuf/types/known/emptypb"
)

// ConfigureEtcdQuota changes the quota in the etcd Spec alone, as a change of
// configuration does until etcd restarts.
func (n *Node) ConfigureEtcdQuota(bytes int64) {
	n.update(func() { n.configuredQuota = bytes })
}

// Processes lists only init and etcd.
func (machineServer) Processes(ctx context.Context, _ *emptypb.Empty) (*machine.ProcessesResponse, error) {
	n := targetOf(ctx)
	defer n.lock()()
	processes := []*machine.ProcessInfo{{Pid: 1, State: "S", Command: "init", Executable: "/sbin/init", Args: "/sbin/init"}}
	if s := n.currentServices()["etcd"]; s != nil && s.State == StateRunning {
		args := "/usr/local/bin/etcd --data-dir=/var/lib/etcd --key-file=/system/secrets/etcd/server.key --name=" + n.Name()
		if n.etcd.QuotaBytes != 0 {
			args += fmt.Sprint(" --quota-backend-bytes=", n.etcd.QuotaBytes)
		}
		processes = append(processes, &machine.ProcessInfo{Pid: 2048, Ppid: 1, State: "S", Command: "etcd", Executable: "/usr/local/bin/etcd", Args: args})
	}
	return &machine.ProcessesResponse{Messages: []*machine.Process{{Processes: processes}}}, nil
}
