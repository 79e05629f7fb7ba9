// Package kernel checks what each machine's kernel logs: of its disks, memory and network cards, and of itself.
package kernel

import (
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// Checks lists them, likely root causes first.
var Checks = []*check.Check{diskCheck, filesystemCheck, storageCheck, memoryCheck, packetsCheck, faultCheck}

var readLog = []finding.Step{{Say: "Read what the kernel of {node} says.", Run: "talosctl -n {address} dmesg | tail -n 50"}}
