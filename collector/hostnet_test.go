package collector

import (
	"net"
	"net/netip"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

func (w *world) network(node string) *state.Network { return &w.machine(node).Network.Data }

// pickNodeIP adds an address that Talos did not configure, and makes it the node IP.
func (w *world) pickNodeIP(node, prefix string) {
	address, network := netip.MustParsePrefix(prefix), w.network(node)
	network.Addresses, network.NodeIPs = append(network.Addresses, address), []netip.Addr{address.Addr()}
	w.node(node).Addresses = []string{address.Addr().String()}
}

func TestLinksAndAddresses(t *testing.T) {
	tell(t, []story{{
		name: "a port of a bond is down, and a configured link is missing",
		change: func(w *world) {
			w.network("w1").Links[1].Master = "bond0"
			w.network("w2").Links = append(w.network("w2").Links, state.Link{Name: "eth1", Missing: true, Configured: []netip.Prefix{netip.MustParsePrefix("10.9.0.5/24")}})
		},
		findings: []string{"warning link_down no_carrier w1 enp2s0", "warning link_down link_not_found w2 eth1"}, says: []string{"only enp1s0, enp2s0"},
	}, {
		name:     "one node has another MTU",
		change:   func(w *world) { w.network("w1").Links[0].MTU = 9000 },
		findings: []string{"info mtu_mismatch unknown w1 enp1s0"}, says: []string{"4 of the nodes on 192.0.2.0/24 have 1500"},
	}, {
		name:     "the Node keeps an address that the machine has lost",
		change:   func(w *world) { setAddress(w.machine("w1"), "192.0.2.44/24") },
		findings: []string{"warning node_ip_wrong node_ip_missing w1 192.0.2.4"}, says: []string{"the machine has 192.0.2.44/24"},
	}, {
		name:     "a load balancer's address, and one on another network",
		change:   func(w *world) { w.pickNodeIP("w1", "192.0.2.0/32"); w.pickNodeIP("w2", "10.1.0.5/24") },
		findings: []string{"warning node_ip_wrong node_ip_floating w1 192.0.2.0", "warning node_ip_wrong node_ip_on_other_network w2 10.1.0.5"},
	}, {
		name:   "a node IP that was asked for",
		change: func(w *world) { w.pickNodeIP("w2", "10.1.0.5/24"); w.network("w2").Pinned = true },
	}, {
		name:   "one that a cloud controller overrules",
		change: func(w *world) { w.pickNodeIP("w2", "10.1.0.5/24"); w.node("w2").Addresses = []string{"192.0.2.5"} },
	}, {
		name: "a mesh that every node uses",
		change: func(w *world) {
			for i, n := range w.talos.Nodes {
				w.pickNodeIP(n.Name, netip.AddrFrom4([4]byte{100, 64, 0, byte(i + 1)}).String()+"/32")
			}
		},
	}, {
		name: "no node IP, but not in the first moments of a boot",
		change: func(w *world) {
			w.network("w1").NodeIPs, w.network("w2").NodeIPs = nil, nil
			w.setStage("w2", "booting", 20*time.Second)
			w.service("w1", state.KubeletService).Healthy, w.service("w2", state.KubeletService).Healthy = false, false
		},
		findings: []string{"warning node_ip_wrong no_node_ip w1 kubelet", "warning node_in_maintenance booting w2"},
	}, {
		name:   "no node IP, for a kubelet that has its own",
		change: func(w *world) { w.network("w1").NodeIPs = nil },
	}, {
		name: "etcd's member list has a control plane's old address",
		change: func(w *world) {
			setAddress(w.machine("cp2"), "192.0.2.22/24")
			w.node("cp2").Addresses = []string{"192.0.2.22"}
		},
		findings: []string{"warning etcd_address_wrong etcd_peer_url_stale cp2 192.0.2.2"},
	}, {
		name: "a learner advertises its public address",
		change: func(w *world) {
			w.network("cp3").Addresses = append(w.network("cp3").Addresses, netip.MustParsePrefix("203.0.113.3/26"))
			w.eachControlPlane(func(n *state.TalosNode) {
				n.Etcd.Members.Data[2].PeerHosts, n.Etcd.Members.Data[2].Learner = []string{"203.0.113.3"}, true
			})
			w.machine("cp3").Etcd.Status.Data.Learner = true
		},
		findings: []string{"warning etcd_address_wrong etcd_on_other_network cp3 203.0.113.3", "warning etcd_learner unknown cp3 0000000000000003"},
		links:    []string{"etcd_learner cp3 < etcd_address_wrong cp3"},
	}, {
		name: "no default route, but not in the first moments of a boot",
		change: func(w *world) {
			w.setStage("w2", "booting", 10*time.Second)
			for _, node := range []string{"w1", "w2"} {
				w.machine(node).Machine.Data.Unmet = []state.Condition{{Name: "network", Reason: "waiting on: connectivity"}}
			}
		},
		findings: []string{"warning no_connectivity no_default_route w1 network", "warning machine_not_ready unknown w1 network", "warning node_in_maintenance booting w2"},
		links:    []string{"machine_not_ready w1 < no_connectivity w1"},
	}})
}

func TestNetworkSetup(t *testing.T) {
	const (
		noOffer    = `[talos] DHCP request/renew failed {"component": "controller-runtime", "error": "unable to receive an offer: timeout", "link": "enp2s0"}`
		noElection = `[talos] campaign failure {"component": "controller-runtime", "error": "error assigning \"192.0.2.100\" on server 7: unauthorized", "link": "enp1s0"}`
	)
	tell(t, []story{{
		name: "no DHCP server answers, and the cloud refuses the VIP",
		change: func(w *world) {
			w.repeatKernel("w1", time.Minute, noOffer)
			w.repeatKernel("cp1", time.Minute, noElection)
		},
		findings: []string{"info network_setup_failing dhcp_no_offer w1 enp2s0", "info network_setup_failing vip_election_failed cp1 enp1s0"},
	}, {
		name: "a server that is slow at boot", change: func(w *world) { w.logKernel("w1", ago(time.Minute), noOffer, noOffer) },
	}, {
		name:     "no election without etcd",
		change:   func(w *world) { w.stopEtcd("cp3"); w.repeatKernel("cp3", time.Minute, noElection) },
		findings: []string{"warning etcd_member_unhealthy not_running cp3 0000000000000003"},
	}})
}

func TestFirewalls(t *testing.T) {
	const nodes = "192.0.2.0/24"
	allTCP := state.Firewall{Blocks: true, Rules: []state.FirewallRule{ingressRule("tcp", 1, 65535, nodes), ingressRule("udp", 8472, 8472, nodes)}}
	tell(t, []story{{
		name:     "the port of another CNI is open, and flannel's is not",
		change:   func(w *world) { w.network("w1").Firewall = allTCP },
		findings: []string{"warning firewall_blocks_cluster ingress_port_blocked w1 flannel"}, says: []string{"UDP port 4789 is closed to w2, at 192.0.2.5"},
	}, {
		name: "which does not matter inside KubeSpan",
		change: func(w *world) {
			w.network("w1").Firewall, w.network("w1").Links = allTCP, append(w.network("w1").Links, state.Link{Name: "kubespan"})
		},
	}, {
		name: "a rule for etcd leaves out the newest control plane",
		change: func(w *world) {
			w.network("cp1").Firewall.Rules = []state.FirewallRule{ingressRule("tcp", 2379, 2380, "192.0.2.2/32"), ingressRule("tcp", 10250, 10250, nodes)}
		},
		findings: []string{"warning firewall_blocks_cluster ingress_port_blocked cp1 etcd"}, says: []string{"closed to cp3"}, omits: []string{"closed to cp2"},
	}})
}

func TestVIP(t *testing.T) {
	const endpointDown = "critical cluster_endpoint_down unknown 192.0.2.100:6443"
	fail := func(w *world, errno syscall.Errno) {
		endpoint := w.kube.APIServers.Data.Endpoint
		endpoint.Err, endpoint.Ready = &net.OpError{Op: "dial", Net: "tcp", Err: errno}, false
	}
	hold := func(w *world, node string) {
		network := w.network(node)
		network.VIPs, network.Addresses = []string{"192.0.2.100"}, append(network.Addresses, netip.MustParsePrefix("192.0.2.100/32"))
	}
	tell(t, []story{{
		name: "no node has ever claimed it", change: func(w *world) { fail(w, syscall.EHOSTUNREACH) },
		findings: []string{"critical vip_not_held vip_unclaimed 192.0.2.100", endpointDown},
		links:    []string{"cluster_endpoint_down < vip_not_held"}, says: []string{"cp2 has the links enp1s0, enp2s0"},
	}, {
		name: "a load balancer that refuses has its address", change: func(w *world) { fail(w, syscall.ECONNREFUSED) }, findings: []string{endpointDown},
	}, {
		name:     "a node holds it, and it is cut off from here",
		change:   func(w *world) { fail(w, syscall.EHOSTUNREACH); hold(w, "cp3") },
		findings: []string{endpointDown},
	}, {
		name: "two hold it", change: func(w *world) { hold(w, "cp1"); hold(w, "cp3") }, findings: []string{"warning vip_held_twice unknown 192.0.2.100"},
	}, {
		name:     "the talosconfig depends on it",
		change:   func(w *world) { hold(w, "cp1"); w.talos.Endpoints = []state.Endpoint{{Address: "192.0.2.100:50000"}} },
		findings: []string{"info talos_endpoint_is_vip unknown 192.0.2.100"},
	}})
}

func TestKubeSpanAndKubePrism(t *testing.T) {
	sees := func(w *world, from, to string, handshake time.Time) {
		peers := &w.machine(from).KubeSpan.Data
		*peers = append(*peers, state.KubeSpanPeer{Name: to, Endpoint: "198.51.100.7:51820", Listed: ago(time.Hour), Handshake: handshake, Up: handshake.After(ago(time.Minute))})
	}
	tell(t, []story{{
		name: "a worker behind NAT never connects, and its neighbour sees it",
		change: func(w *world) {
			w.powerOff("w1")
			sees(w, "cp1", "w1", time.Time{})
			sees(w, "w2", "w1", now)
		},
		findings: []string{"warning kubespan_peer_down kubespan_never_connected w1 kubespan", "warning apid_down node_down w1 apid"},
		links:    []string{"apid_down w1 < kubespan_peer_down w1"}, says: []string{"cp1 has never had a handshake with w1, last tried at 198.51.100.7:51820"},
	}, {
		name: "one that is off, or was removed, is no fault of KubeSpan",
		change: func(w *world) {
			w.powerOff("w1")
			sees(w, "cp1", "w1", ago(10*time.Minute))
			sees(w, "cp1", "w9", time.Time{})
		},
		findings: []string{"warning apid_down node_down w1 apid"},
	}, {
		name: "the node that has lost all its tunnels is the one to blame",
		change: func(w *world) {
			for _, other := range []string{"w1", "w2"} {
				sees(w, "cp1", other, ago(10*time.Minute))
				sees(w, other, "cp1", ago(10*time.Minute))
			}
		},
		findings: []string{"warning kubespan_peer_down kubespan_tunnel_lost cp1 kubespan"},
	}, {
		name:     "a worker reaches no API server",
		change:   func(w *world) { w.machine("w1").KubePrismDown.Data, w.node("w1").Ready = true, "Unknown" },
		findings: []string{"warning kubeprism_unhealthy apiserver_unreachable w1 kubeprism", "warning node_not_ready kubelet_silent w1 kubelet"},
		links:    []string{"node_not_ready w1 < kubeprism_unhealthy w1"},
	}, {
		name: "no node does",
		change: func(w *world) {
			w.kube = nil
			for _, n := range w.talos.Nodes {
				n.KubePrismDown.Data = true
			}
		},
	}})
}

func TestDNSTimeAndDiscovery(t *testing.T) {
	const (
		dnsTimeout = `[talos] error serving dns request {"component": "dns-resolve-cache", "error": "read udp 192.0.2.4:4000->192.0.2.53:53: i/o timeout"}`
		ntpLookup  = `[talos] failed looking up "ntp.example.com", ignored {"controller": "time.SyncController", "error": "lookup ntp.example.com on 127.0.0.53:53: server misbehaving"}`
		ntpTimeout = `[talos] time query error with server "192.0.2.123" {"controller": "time.SyncController", "error": "read udp 192.0.2.4:4001->192.0.2.123:123: i/o timeout"}`
		helloFails = `[talos] hello failed {"controller": "cluster.DiscoveryServiceController", "error": "rpc error: code = Unavailable desc = dial tcp 192.0.2.9:443: i/o timeout"}`
	)
	tell(t, []story{{
		name: "DNS fails, and with it NTP",
		change: func(w *world) {
			w.repeatKernel("w1", 5*time.Second, dnsTimeout)
			w.repeatKernel("w1", 20*time.Second, ntpLookup)
		},
		findings: []string{"warning dns_failing dns_upstream_unreachable w1 dns", "warning ntp_failing ntp_lookup_failed w1 time"},
		links:    []string{"ntp_failing w1 < dns_failing w1"},
	}, {
		name: "scattered timeouts, and the errors of a boot",
		change: func(w *world) {
			w.repeatKernel("w1", 90*time.Second, dnsTimeout)
			for range 8 {
				w.logKernel("w2", ago(time.Minute), dnsTimeout, ntpLookup, helloFails)
			}
		},
	}, {
		name: "the clock was never synchronised",
		change: func(w *world) {
			w.machine("w1").TimeSynced.Data = false
			w.repeatKernel("w1", 10*time.Second, ntpTimeout)
		},
		findings: []string{"warning time_not_synced ntp_unreachable w1 time"}, says: []string{"192.0.2.123"},
	}, {
		name: "one clock is off, and another nearly right",
		change: func(w *world) {
			w.machine("w1").ClockOffset.Data, w.machine("w2").ClockOffset.Data = -140*time.Millisecond, 20*time.Millisecond
		},
		findings: []string{"warning clock_drifting clock_offset w1 time"},
	}, {
		name: "discovery matters most with KubeSpan",
		change: func(w *world) {
			w.repeatKernel("w1", time.Minute, helloFails)
			w.repeatKernel("w2", time.Minute, helloFails)
			w.network("w2").Links = append(w.network("w2").Links, state.Link{Name: "kubespan"})
		},
		findings: []string{"info discovery_failing discovery_unreachable w1 discovery", "warning discovery_failing discovery_unreachable w2 discovery"},
	}})
}

func TestWhatAFirewallCutsOff(t *testing.T) {
	guard := func(w *world, protocol string, port uint16, from string) {
		w.network("cp1").Firewall.Rules = []state.FirewallRule{ingressRule(protocol, port, port, from)}
	}
	const controlPlanes = "192.0.2.0/30"
	closeAPIServer := func(w *world) { guard(w, "tcp", 6443, controlPlanes); w.machine("w1").KubePrismDown.Data = true }
	moveAway := func(from string) func(*world) {
		return func(w *world) {
			guard(w, "tcp", 50001, "192.0.2.0/24")
			rule := &w.network("cp1").Firewall.Rules[0]
			rule.From, w.machine("w2").Addresses = append(rule.From, netip.MustParsePrefix(from)), []string{"10.7.0.5"}
		}
	}
	closeFlannel := func(message string) func(*world) {
		return func(w *world) {
			guard(w, "udp", 4789, controlPlanes)
			w.kube.APIServices.Data = []*state.APIService{{Name: "v1.example.test", Reason: "FailedDiscoveryCheck", Message: message}}
		}
	}
	cutOffAPI := []string{"warning firewall_blocks_cluster ingress_port_blocked cp1 flannel", "warning apiservice_unavailable discovery_failed v1.example.test"}
	tell(t, []story{{
		name: "a worker that reaches no API server", change: closeAPIServer,
		findings: []string{"warning firewall_blocks_cluster ingress_port_blocked cp1 kube-apiserver", "warning kubeprism_unhealthy apiserver_unreachable w1 kubeprism"},
		links:    []string{"kubeprism_unhealthy w1 < firewall_blocks_cluster cp1"}, omits: []string{"closed to w2"},
	}, {
		name: "none is up to be reached",
		change: func(w *world) {
			closeAPIServer(w)
			w.kube = nil
			w.eachControlPlane(func(n *state.TalosNode) { n.KubePrismDown.Data = true })
		},
	}, {
		name: "a worker that may be behind a NAT that is admitted", change: moveAway("198.51.100.7/32"),
		findings: []string{"info firewall_blocks_cluster ingress_port_blocked cp1 trustd"},
	}, {
		name: "a mesh is no such NAT", change: moveAway("100.64.0.0/10"), findings: []string{"warning firewall_blocks_cluster ingress_port_blocked cp1 trustd"},
	}, {
		name: "a worker that has another address, which is admitted", change: func(w *world) { moveAway("10.8.0.0/24")(w); w.machine("w2").Held = []string{"10.8.0.5"} },
	}, {
		name: "an aggregated API on the pod network", change: closeFlannel(`Get "https://10.96.4.4:443/apis": context deadline exceeded`),
		findings: cutOffAPI, links: []string{"apiservice_unavailable < firewall_blocks_cluster cp1"},
	}, {
		name: "and one that answers", change: closeFlannel("bad status from https://10.96.4.4:443/apis: 403"), findings: cutOffAPI, links: []string{},
	}})
}

func TestAddressesAndPortsThatMayBeMeant(t *testing.T) {
	bond := func(down time.Time) func(*world) {
		return func(w *world) {
			links := w.network("w1").Links
			links[0].Master, links[1].Master, links[1].Since = "bond0", "bond0", down
		}
	}
	secondNetwork := func(format string) func(*world) {
		return func(w *world) {
			w.pickNodeIP("w2", "10.1.0.5/24")
			w.eachControlPlane(func(n *state.TalosNode) {
				n.Network.Data.Addresses = append(n.Network.Data.Addresses, netip.MustParsePrefix(strings.ReplaceAll(format, "N", n.Name[2:])))
			})
		}
	}
	shareNAT := func(w *world) { w.pickNodeIP("w1", "10.0.2.15/24"); w.pickNodeIP("w2", "10.0.2.15/24") }
	tell(t, []story{
		{name: "a port of a bond that never had a cable", change: bond(longAgo), findings: []string{"info link_down no_carrier w1 enp2s0"}},
		{name: "and one that has lost it", change: bond(ago(time.Hour)), findings: []string{"warning link_down no_carrier w1 enp2s0"}},
		{name: "a second network that all are on", change: secondNetwork("10.1.0.N/24"), findings: []string{"info node_ip_wrong node_ip_on_other_network w2 10.1.0.5"}},
		{name: "or that each has for itself", change: secondNetwork("10.1.0.5/24"), findings: []string{"warning node_ip_wrong node_ip_on_other_network w2 10.1.0.5"}},
		{
			name: "two machines with one node IP", change: shareNAT, says: []string{"the node IP of w1, w2"},
			findings: []string{"warning node_ip_wrong node_ip_shared w1 10.0.2.15", "warning node_ip_wrong node_ip_shared w2 10.0.2.15"},
		},
		{
			name:     "an address that has passed from one to another",
			change:   func(w *world) { w.node("w2").Addresses = []string{"192.0.2.4"} },
			findings: []string{"warning node_ip_wrong node_ip_missing w2 192.0.2.4"},
		},
	})
}

func TestWhyTheEndpointIsDown(t *testing.T) {
	fail := func(w *world, address string, err error) {
		w.kube.APIServers.Data.Endpoint = &state.Probe{Address: address + ":6443", EverAnswered: true, Err: &net.OpError{Op: "dial", Net: "tcp", Err: err}}
	}
	tell(t, []story{{
		name: "it was the address of a control plane",
		change: func(w *world) {
			fail(w, "192.0.2.1", syscall.EHOSTUNREACH)
			setAddress(w.machine("cp1"), "192.0.2.11/24")
			w.node("cp1").Addresses = []string{"192.0.2.11"}
		},
		findings: []string{
			"critical vip_not_held control_plane_moved 192.0.2.1", "critical cluster_endpoint_down unknown 192.0.2.1:6443", "warning etcd_address_wrong etcd_peer_url_stale cp1 192.0.2.1",
		},
		says: []string{"cp1 is known by 192.0.2.1, and now has 192.0.2.11/24"},
	}, {
		name: "it is the public address of one, which no link has",
		change: func(w *world) {
			fail(w, "203.0.113.1", syscall.ETIMEDOUT)
			w.node("cp1").Addresses = []string{"192.0.2.1", "203.0.113.1"}
		},
		findings: []string{"critical cluster_endpoint_down unknown 203.0.113.1:6443"},
	}, {
		name:     "its name is gone",
		change:   func(w *world) { fail(w, "k8s.example.test", &net.DNSError{Err: "no such host", IsNotFound: true}) },
		findings: []string{"critical cluster_endpoint_down name_not_found k8s.example.test:6443"},
	}, {
		name:     "or the resolver is",
		change:   func(w *world) { fail(w, "k8s.example.test", &net.DNSError{Err: "i/o timeout", IsTimeout: true}) },
		findings: []string{"critical cluster_endpoint_down unknown k8s.example.test:6443"},
	}})
}
