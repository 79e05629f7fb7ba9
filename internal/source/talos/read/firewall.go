package read

import (
	"net/netip"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

var ingressKey = Key{"network", "NfTablesChains.net.talos.dev", "ingress"}

// readFirewall leaves out the rules that Talos adds by itself: for replies, ICMP,
// trusted links and pods.
func readFirewall(c Client) (state.Firewall, error) {
	type addresses struct {
		Include []netip.Prefix `yaml:"includeSubnets"`
		Exclude []netip.Prefix `yaml:"excludeSubnets"`
	}
	var chain struct {
		Policy string `yaml:"policy"`
		Rules  []struct {
			Source      *addresses `yaml:"matchSourceAddress"`
			Destination *addresses `yaml:"matchDestinationAddress"`
			Layer4      struct {
				Protocol string `yaml:"protocol"`
				Ports    struct {
					Ranges []state.PortRange `yaml:"ranges"`
				} `yaml:"matchDestinationPort"`
			} `yaml:"matchLayer4"`
		} `yaml:"rules"`
	}
	// Part of a firewall would give wrong answers, so one that is too large to keep is not judged.
	if resource, err := Get(c, ingressKey, &chain); err != nil || len(resource.Spec) > 64<<10 {
		return state.Firewall{}, err
	}
	firewall := state.Firewall{Blocks: chain.Policy == "drop"}
	for _, rule := range chain.Rules {
		if rule.Source != nil && rule.Destination == nil {
			firewall.Rules = append(firewall.Rules, state.FirewallRule{
				Protocol: redact.Name(rule.Layer4.Protocol), Ports: rule.Layer4.Ports.Ranges, From: rule.Source.Include, Except: rule.Source.Exclude,
			})
		}
	}
	return firewall, nil
}
