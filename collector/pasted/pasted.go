// Package pasted has the problems that only explain reports: they show in text,
// and not in the state of a cluster.
package pasted

import (
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/check"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// Problems come after those of the checks, since they say less of what broke.
var Problems = []*check.Problem{ProgramFailing, ImagePullFailing, ContainerAtLimit, CommandFailing}

var askTheCluster = []finding.Step{{Say: "See what is wrong in the cluster now.", Run: "talos-health-exporter check"}}

var (
	ProgramFailing = &check.Problem{
		ID:     "program_failing",
		Title:  "A program fails",
		Impact: "The text does not say which program it is, so neither what depends on it.",
		Steps:  askTheCluster,
		Family: cause.ContainerMessage,
	}
	ImagePullFailing = &check.Problem{
		ID:     "image_pull_failing",
		Title:  "An image cannot be pulled",
		Impact: "The pod, the install or the upgrade that needs it does not start.",
		Steps:  askTheCluster,
		Family: cause.ImageMessage,
	}
	ContainerAtLimit = &check.Problem{
		ID:     "container_oom_killed",
		Title:  "A container was killed at its memory limit",
		Impact: "That container restarts. Nothing else on the node is affected.",
		Steps:  askTheCluster,
		Family: cause.ContainerOOMMessage,
	}
	CommandFailing = &check.Problem{
		ID:     "command_failing",
		Title:  "A command or an API call fails",
		Impact: "What was asked for was not done. The cluster itself may be sound.",
		Steps:  askTheCluster,
		Family: cause.ClientMessage,
	}
)
