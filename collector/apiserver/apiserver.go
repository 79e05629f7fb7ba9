// Package apiserver checks the API servers, the way to them, and what they call.
package apiserver

import "github.com/taloshealthexporter/talos-health-exporter/internal/check"

// Checks lists them, likely root causes first.
var Checks = []*check.Check{
	instanceCheck,
	endpointCheck,
	webhookCheck,
	apiServiceCheck,
	leaseCheck,
	certificateCheck,
	credentialCheck,
}
