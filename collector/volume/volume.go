// Package volume checks each machine's volumes: that they are there, and have room.
package volume

import "github.com/taloshealthexporter/talos-health-exporter/internal/check"

// Checks lists them, likely root causes first.
var Checks = []*check.Check{readyCheck, spaceCheck}
