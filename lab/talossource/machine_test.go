package talossource

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cosi-project/runtime/pkg/resource"
	"github.com/siderolabs/talos/pkg/machinery/nethelpers"
	"github.com/siderolabs/talos/pkg/machinery/resources/block"
	"github.com/siderolabs/talos/pkg/machinery/resources/k8s"
	"github.com/siderolabs/talos/pkg/machinery/resources/kubespan"
	"github.com/siderolabs/talos/pkg/machinery/resources/network"
	"github.com/siderolabs/talos/pkg/machinery/resources/runtime"
	talostime "github.com/siderolabs/talos/pkg/machinery/resources/time"

	"github.com/taloshealthexporter/talos-health-exporter/collector"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/config"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
	"github.com/taloshealthexporter/talos-health-exporter/lab/standin"
)

// machineFindings judges a snapshot as the collectors of the machine do.
func machineFindings(s *state.Talos) (lines []string) {
	checks := collector.Of(collector.Collector{Name: "kernel"}, collector.Collector{Name: "volume"}, collector.Collector{Name: "network"})
	report := check.Run(state.Join(time.Now(), nil, s, config.Default()), checks)
	for _, f := range report.Findings {
		lines = append(lines, strings.Join(strings.Fields(fmt.Sprintln(f.Problem, f.Cause, f.Node, f.Subject)), " "))
	}
	for _, entry := range report.Unchecked {
		if !entry.Skipped {
			lines = append(lines, "unchecked: "+entry.Node+" "+entry.Reason)
		}
	}
	slices.Sort(lines)
	return lines
}

func TestSoundMachinesOfEveryKindGiveNoFinding(t *testing.T) {
	t.Parallel()
	l := newLab(t, func(l *lab, c *standin.Config) { c.VIP = l.network.Addr(vipHost) })
	l.add(standin.NodeConfig{Name: "container", Platform: standin.Container, Addresses: l.addresses(spareHost)})
	l.add(standin.NodeConfig{Name: "old", Version: "v1.7.6", Addresses: l.addresses(spareHost + 1)})
	if got := machineFindings(l.start(l.kubernetes())); len(got) > 0 {
		t.Errorf("got %q", got)
	}
}

// faultyResources are in the machinery's own types, so that the decoders meet what Talos writes.
func faultyResources() []resource.Resource {
	volume := block.NewVolumeStatus(block.NamespaceName, "u-data")
	*volume.TypedSpec() = block.VolumeStatusSpec{Type: block.VolumeTypePartition, Phase: block.VolumePhaseFailed, ErrorMessage: "no disks matched selector for volume"}
	bond, port := network.NewLinkStatus(network.NamespaceName, "bond0"), network.NewLinkStatus(network.NamespaceName, "eth1")
	*bond.TypedSpec() = network.LinkStatusSpec{Index: 7, Type: nethelpers.LinkEther, Kind: "bond", OperationalState: nethelpers.OperStateUp, Alias: "storage"}
	*port.TypedSpec() = network.LinkStatusSpec{Index: 3, Type: nethelpers.LinkEther, MasterIndex: 7, OperationalState: nethelpers.OperStateDown}
	address := func(link, prefix string) resource.Resource {
		spec := network.NewAddressSpec(network.NamespaceName, link+"/"+prefix)
		*spec.TypedSpec() = network.AddressSpecSpec{Address: netip.MustParsePrefix(prefix), LinkName: link, Family: nethelpers.FamilyInet4}
		return spec
	}
	prism, clock := k8s.NewKubePrismStatuses(k8s.NamespaceName, k8s.KubePrismStatusesID), talostime.NewAdjtimeStatus()
	clock.TypedSpec().Offset = -300 * time.Millisecond
	lost, fresh := kubespan.NewPeerStatus(kubespan.NamespaceName, "key1"), kubespan.NewPeerStatus(kubespan.NamespaceName, "key2")
	*lost.TypedSpec() = kubespan.PeerStatusSpec{Label: "cp1", State: kubespan.PeerStateDown, LastHandshakeTime: time.Now().Add(-time.Hour)}
	*fresh.TypedSpec() = kubespan.PeerStatusSpec{Label: "cp2", State: kubespan.PeerStateUnknown}
	firewall := network.NewNfTablesChain(network.NamespaceName, "ingress")
	*firewall.TypedSpec() = network.NfTablesChainSpec{Policy: nethelpers.VerdictAccept, Rules: []network.NfTablesRule{{
		MatchSourceAddress: &network.NfTablesAddressMatch{IncludeSubnets: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}, Invert: true},
		MatchLayer4: &network.NfTablesLayer4Match{
			Protocol: nethelpers.ProtocolTCP, MatchDestinationPort: &network.NfTablesPortMatch{Ranges: []network.PortRange{{Lo: 10250, Hi: 10250}}},
		},
		Verdict: new(nethelpers.VerdictDrop),
	}}}
	return []resource.Resource{firewall, volume, bond, port, address("storage", "192.0.2.5/24"), address("eth9", "198.51.100.5/24"), prism, clock, lost, fresh}
}

func TestFaultsOfMachinesAreFoundAndEnd(t *testing.T) {
	t.Parallel()
	l := newLab(t, nil)
	old := l.add(standin.NodeConfig{Name: "old", Version: "v1.10.7", Addresses: l.addresses(spareHost)})
	l.start(l.kubernetes())
	await := func(want ...string) {
		t.Helper()
		var got []string
		defer func() { t.Logf("last: %q", got) }()
		l.await(fmt.Sprintf("%q", want), func(s *state.Talos) bool { got = machineFindings(s); return slices.Equal(got, want) })
	}

	l.Node("w1").SetResources(faultyResources()...)
	l.Node("w2").SetDiskUsed(0.97)
	for _, n := range []*standin.Node{l.Node("w2"), old} {
		n.LogKernel(standin.KernelLine{Text: "I/O error, dev vda, sector 2048 op 0x1:(WRITE) flags 0x0 phys_seg 1 prio class 0"})
	}
	await(
		"clock_drifting clock_offset w1 time", "disk_failing disk_io_error old vda", "disk_failing disk_io_error w2 vda",
		"firewall_blocks_cluster ingress_port_blocked w1 kubelet", "kubeprism_unhealthy apiserver_unreachable w1 kubeprism", "kubespan_peer_down kubespan_tunnel_lost w1 kubespan",
		"link_down link_not_found w1 eth9", "link_down no_carrier w1 eth1", "volume_full no_space w2 EPHEMERAL", "volume_not_ready no_disk_matched w1 u-data",
	)

	l.Node("w1").SetResources()
	l.Node("w2").SetDiskUsed(0.5)
	l.Node("w2").Reboot()
	await("disk_failing disk_io_error old vda")

	l.setAPID(standin.APIDDown, "old")
	dead := l.await("old to be down", func(s *state.Talos) bool { return find(s, "old").Liveness == state.Down })
	report := check.Run(state.Join(time.Now(), nil, dead, config.Default()), collector.Of(collector.Collector{Name: "apid"}))
	if len(report.Findings) != 1 || !report.Findings[0].Says("a last sign, disk_io_error") {
		t.Errorf("got %+v", report.Findings)
	}
}

func TestAStuckUpgradeNamesItsTask(t *testing.T) {
	t.Parallel()
	l := newLab(t, nil)
	l.add(standin.NodeConfig{Name: "old", Version: "v1.10.7", Addresses: l.addresses(spareHost)})
	for _, name := range []string{"w1", "old"} {
		l.Node(name).SetStage(runtime.MachineStageUpgrading)
		l.Node(name).LogTask("unmountPodMounts (2/2): starting")
	}
	judge := func(s *state.Talos) *check.Report {
		return check.Run(state.Join(time.Now().Add(10*time.Minute), nil, s, config.Default()), collector.Of(collector.Collector{Name: "machine"}))
	}
	requests := l.kubernetes()
	for _, result := range judge(l.start(requests)).Results {
		maps.Copy(requests.Logs, result.Logs)
	}
	l.Request(requests)
	var stuck []string
	for _, f := range judge(l.settle()).Findings {
		if f.Problem == "machine_stuck" {
			stuck = append(stuck, f.Node+" "+f.Subject)
		}
	}
	if want := []string{"old unmountPodMounts", "w1 unmountPodMounts"}; !slices.Equal(stuck, want) {
		t.Errorf("got %q, want %q", stuck, want)
	}
}
