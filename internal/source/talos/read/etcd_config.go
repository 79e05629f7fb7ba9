package read

import (
	"cmp"
	"path"
	"strconv"
	"strings"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/types/known/emptypb"
)

// defaultQuota is etcd's own, since Talos sets none.
const defaultQuota = 2 << 30

var (
	etcdSpecKey   = Key{"etcd", "EtcdSpecs.etcd.talos.dev", "etcd"}
	etcdMemberKey = Key{"etcd", "EtcdMembers.etcd.talos.dev", "local"}
)

// EtcdConfig is what Talos, rather than etcd, says about a member.
type EtcdConfig struct {
	// MemberID is 0 while the member is unhealthy, when Talos withdraws it.
	MemberID uint64
	// Quota is 0 where it is turned off.
	Quota int64
}

// EtcdSettings reads what Talos says about a node's member.
func EtcdSettings(c Client) (EtcdConfig, error) {
	var (
		errs    [3]error
		running *machine.Process
		spec    struct {
			ExtraArgs map[string]yaml.Node `yaml:"extraArgs"`
		}
		local struct {
			ID string `yaml:"memberID"`
		}
	)
	Together(
		func() { _, errs[0] = Get(c, etcdSpecKey, &spec) },
		func() { _, errs[1] = Get(c, etcdMemberKey, &local) },
		func() {
			running, errs[2] = Call(c, machine.MachineService_Processes_FullMethodName, &emptypb.Empty{}, &machine.ProcessesResponse{})
		},
	)
	config := EtcdConfig{Quota: quotaOf(spec.ExtraArgs["quota-backend-bytes"])}
	// A change of configuration waits for etcd to restart.
	if quota, runs := runningQuota(running.GetProcesses()); runs {
		config.Quota = quota
	}
	if id, err := strconv.ParseUint(local.ID, 16, 64); err == nil {
		config.MemberID = id
	}
	return config, cmp.Or(optional(errs[0]), optional(errs[1]), optional(errs[2]))
}

// quotaOf reads an argument, which is a string up to Talos 1.12 and
// {values: [...]} after. The last value is the one that etcd uses.
func quotaOf(argument yaml.Node) int64 {
	for len(argument.Content) > 0 {
		argument = *argument.Content[len(argument.Content)-1]
	}
	return parseQuota(argument.Value)
}

// runningQuota tells Talos's etcd from a workload's by where its secrets are.
func runningQuota(processes []*machine.ProcessInfo) (quota int64, runs bool) {
	for _, process := range processes {
		args := strings.Fields(process.GetArgs())
		if len(args) == 0 || path.Base(args[0]) != "etcd" || !strings.Contains(process.GetArgs(), "=/system/secrets/etcd/") {
			continue
		}
		value := ""
		for _, arg := range args {
			if given, found := strings.CutPrefix(arg, "--quota-backend-bytes="); found {
				value = given
			}
		}
		return parseQuota(value), true
	}
	return 0, false
}

func parseQuota(value string) int64 {
	quota, err := strconv.ParseInt(value, 0, 64)
	if err != nil || quota == 0 {
		return defaultQuota
	}
	return max(quota, 0)
}
