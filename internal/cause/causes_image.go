package cause

import (
	"sync"

	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// Why an image cannot be pulled.
const (
	ImageNotFound       finding.Cause = "image_not_found"
	ImageWrongPlatform  finding.Cause = "image_wrong_platform"
	ImageNameInvalid    finding.Cause = "image_name_invalid"
	ImageCorrupt        finding.Cause = "image_corrupt"
	ImageUnverified     finding.Cause = "image_unverified"
	MirrorURLInvalid    finding.Cause = "mirror_url_invalid"
	NotARegistry        finding.Cause = "not_a_registry"
	RegistryDenied      finding.Cause = "registry_denied"
	RegistryRateLimited finding.Cause = "registry_rate_limited"
	RegistryTLS         finding.Cause = "registry_tls"
	RegistryDNS         finding.Cause = "registry_dns"
	RegistryUnreachable finding.Cause = "registry_unreachable"
)

// pullText announces a pull that failed. The patterns of imageCauses are too
// loose for any other message.
var pullText = []string{
	`(failed to pull (and unpack )?image|failed to resolve (reference|image)|error pre-pulling|error validating installer image) "?(?P<subject>[\w.:-]+[/:][\w./:@-]*\w)`,
	`error pulling image`, `failed to pull (and unpack )?image`, `failed to apply default image tag`, `failed to parse image reference`, `invalid image reference: `,
}

var imageRules = sync.OnceValue(func() *ruleSet { return newRuleSet(rulesOf(ImageMessage, imageCauses)) })

func pullRules(family Family, exprs ...string) []logRule {
	return rulesFor(logRule{family: family, cause: finding.Other, weight: Unrecognised, refine: imageRules()}, exprs...)
}

var showRegistries = run("See which mirrors {node} pulls through.", "talosctl -n {address} read /etc/cri/conf.d/cri.toml && talosctl -n {address} list -r /etc/cri/conf.d/hosts")

var imageCauses = []finding.CauseEntry{
	withPatterns(diskFull, `no space left`),
	withPatterns(clockOrCertificate, expiredText),
	{
		Cause:    ImageWrongPlatform,
		Meaning:  "The image exists, but not for the architecture of this node.",
		Steps:    steps(run("See the architecture of {node}.", "kubectl get node {node} -L kubernetes.io/arch"), say("Use a tag or a digest that is built for it.")),
		Patterns: []string{`no match for platform`, `no matching manifest for`},
	},
	{
		Cause:    ImageNameInvalid,
		Meaning:  "The name of the image is not a valid reference.",
		Steps:    steps(say("Correct the image in the evidence where it is configured. Look for a space, a capital or an empty tag.")),
		Patterns: []string{`invalid reference format`, `couldn't parse image (name|reference)`, `failed to parse image reference`},
	},
	{
		Cause:    ImageUnverified,
		Meaning:  "The image lacks a signature that the node's image verification rules accept.",
		Steps:    steps(say("Use a signed image, or correct the rule for it in the ImageVerificationConfig of the machine configuration.")),
		Patterns: []string{`no valid (legacy )?signature`, `(image|signature) verification failed`, `no valid bundle`},
	},
	{
		Cause:    MirrorURLInvalid,
		Meaning:  "The endpoint of a registry mirror is not a full URL.",
		Steps:    steps(showRegistries, say("Start the endpoint with https:// or http://.")),
		Patterns: []string{`(missing|unsupported) protocol scheme`, `first path segment in url`, `no host in request url`},
	},
	{
		Cause:    NotARegistry,
		Meaning:  "A web page came back in place of the image: the URL of the mirror is that of its user interface, or a proxy asks for a login.",
		Steps:    steps(showRegistries, say("Correct the endpoint. One with a path of its own, as for a Harbor project, needs /v2 in it and overridePath.")),
		Patterns: []string{`media type text/html`, `invalid character "<" looking for beginning`},
	},
	{
		Cause:    RegistryRateLimited,
		Meaning:  "The registry limits how often this address may pull.",
		Steps:    steps(say("Wait, or give the nodes credentials or a pull-through mirror for that registry. On Talos, that is machine.registries.")),
		Patterns: []string{`too ?many ?requests`, `pull rate limit`},
	},
	{
		Cause:   RegistryDenied,
		Meaning: "The registry refuses the pull: the credentials are missing or wrong, the repository does not exist, or the address is blocked.",
		Steps: steps(
			say("Check the spelling of the repository in the evidence. Many registries refuse a name that they do not have."),
			say("If it is private, correct the credentials. On Talos they are under machine.registries, and pods use them after a reboot."),
		),
		Patterns: []string{`401 unauthorized`, `403 forbidden`, `pull access denied`, `authorization failed`, `insufficient_scope`, `no basic auth credentials`, `authentication required`},
	},
	{
		Cause:   RegistryTLS,
		Meaning: "The node does not trust the certificate of the registry or of a proxy, or speaks TLS to one that does not.",
		Steps: steps(
			showRegistries,
			say("Give the node the CA of that registry, on Talos under machine.registries or in a TrustedRootsConfig. A mirror with no TLS needs an http:// endpoint."),
		),
		Patterns: []string{certificateText, `gave http response to https client`, `remote error: tls: `, `does not look like a tls handshake`},
	},
	{
		Cause:     RegistryDNS,
		Meaning:   "The node cannot look up the name of the registry.",
		Steps:     append(steps(say("Check the spelling of the registry in the evidence.")), checkResolvers...),
		Transient: []string{lookupText},
	},
	{
		Cause:   ImageCorrupt,
		Meaning: "What the node has of the image, or what the registry sends, does not match its digest.",
		Steps: steps(
			say("Remove the image from the node and from any mirror, so that it is pulled again."),
			finding.OwnPartition("CRI"),
			say("If a power cut has damaged the image store, drain {node} and reset its EPHEMERAL partition."),
		),
		Patterns: []string{
			`unexpected commit (digest|size)`, `content digest \S+ not found`, `wrong diff id`, `invalid tar header`, `gzip: invalid`, `parent snapshot \S+ does not exist`,
			`blob not found`, `reader from content store`, `missing parent`,
		},
	},
	{
		Cause:   ImageNotFound,
		Meaning: "The registry, or the mirror in its place, has no such tag or digest.",
		Steps: steps(
			say("Correct the image in the evidence where it is configured. On Talos, the images of the kubelet, etcd and the control plane are in the machine configuration."),
			say("If the name is right, the mirror lacks the image, or it is not published yet."),
		),
		Patterns: []string{`: not found`, `404 not found`, `manifest unknown`, `name unknown`, `code = notfound`, `manifest for \S+ not found`},
	},
	{
		Cause:   RegistryUnreachable,
		Meaning: "The registry does not answer the node, or answers with an error of its own.",
		Steps: steps(
			run("See that {node} has a default route.", "talosctl -n {address} get routes"),
			say("Check the firewall, the proxy and the mirror between the node and the registry in the evidence. A pull that stalls points to the MTU."),
		),
		Transient: []string{transportText, `50[0234] (internal server|bad gateway|service unavailable|gateway time)`, `proxyconnect`, `stream error: stream id`, `short read: expected`},
	},
	{
		Cause:   finding.Other,
		Meaning: "The pull fails with an error that the exporter does not know.",
		// Talos cancels a pull when it restarts the service, as it does to bootstrap etcd.
		Patterns: []string{`context canceled`},
	},
}
