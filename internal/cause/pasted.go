package cause

import (
	"slices"
	"sync"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// anyRules hold the causes whose words show by themselves whose they are.
var anyRules = sync.OnceValue(func() *ruleSet {
	return newRuleSet(
		talosRules().rules, kernelRules().rules, rulesOf(ClientMessage, clientCauses),
		rulesOf(ContainerMessage, controlPlaneCauses), rulesOf(ServiceMessage, kubeletCauses), rulesOf(ContainerMessage, addonCauses),
		rulesOf(ServiceMessage, serviceCauses), rulesOf(ContainerMessage, startCauses), rulesOf(VolumeMessage, provisioningCauses),
		rulesOf(ControllerMessage, pick(machineCauses,
			TalosBug, KernelModuleMissing, ModuleRejected, DeviceMissing, RouteConflict, GatewayUnreachable, RouteInvalid, AddressRefused, KernelUnsupported,
			LinkSettingRefused, JoinTokenRefused, TrustdUnreachable, SideroLinkFailed, NodeNotRegistered,
		)),
		rulesOf(ControllerMessage, pick(controllerCauses, KubeletAuthzUnavailable)),
		// In a program's own log, the lines before a panic may say more.
		rulesFor(logRule{family: ContainerMessage, cause: Crashed, weight: Recognised}, `^ panic: runtime error: `, `^ fatal error: concurrent map `),
	)
})

// MatchAny reads a message from a program that is not known, or a part of one.
// Like MatchRecord, it leaves redaction to the caller.
func MatchAny(message string) (Line, bool) {
	found := anyRules().read(message)
	if found.Weight == 0 {
		return Line{}, false
	}
	found.Count = 1
	return found, true
}

// IsKubelets reports whether no other service than the kubelet has this cause.
func IsKubelets(why finding.Cause) bool {
	return why != RuntimeDown && slices.ContainsFunc(kubeletCauses, func(entry finding.CauseEntry) bool { return entry.Cause == why })
}

// Entry returns what the line's cause means, and its fix.
func (l Line) Entry() finding.CauseEntry {
	if i := l.Rank(); i >= 0 {
		return Causes[l.Family][i]
	}
	return finding.CauseEntry{}
}
