package node

import (
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// certificateCauses are for a machine that answers, with a certificate that fails.
var certificateCauses = map[state.BadCertificate]finding.Cause{
	state.ErrCertificateTime:      clockWrong.Cause,
	state.ErrCertificateAddress:   addressChanged.Cause,
	state.ErrCertificateAuthority: otherAuthority.Cause,
}

var showCertificate = finding.Step{
	Say: "See the dates, issuer and addresses of the certificate that {node} presents.",
	Run: "openssl s_client -host {address} -port 50000 </dev/null 2>/dev/null | openssl x509 -noout -dates -issuer -ext subjectAltName",
}

var (
	clockWrong = finding.CauseEntry{
		Cause:   "clock_wrong",
		Meaning: "The machine is running, and TLS fails on a certificate's dates. Talos issues its own by its clock, so that clock is wrong, as it is at 1970 with no battery and no time server.",
		Steps: []finding.Step{
			showCertificate,
			{Say: "Let {node} reach its time servers, on UDP port 123, and resolve their names. Or set its clock in the firmware, and restart it."},
		},
	}
	addressChanged = finding.CauseEntry{
		Cause:   "address_changed",
		Meaning: "A machine of this cluster answers at the address, with a certificate for other addresses: its address has changed, or is translated on the way.",
		Steps: []finding.Step{
			showCertificate,
			{Say: "Give {node} a fixed address, or a DHCP reservation. If the address is translated, add it to machine.certSANs."},
		},
	}
	otherAuthority = finding.CauseEntry{
		Cause:   "ca_mismatch",
		Meaning: "A machine answers at the address, with a certificate from another CA: it was reset to maintenance mode, or has another cluster's configuration.",
		Steps: []finding.Step{
			{Say: "This works only in maintenance mode. If it does, apply its configuration again.", Run: "talosctl -n {address} get machinestatus --insecure"},
			showCertificate,
		},
	}
)
