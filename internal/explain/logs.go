package explain

import (
	"slices"
	"strings"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/collector/pasted"
	"github.com/taloshealthexporter/talos-health-exporter/internal/cause"
	"github.com/taloshealthexporter/talos-health-exporter/internal/finding"
)

// bootTime is how long a healthy node may log failures after it boots.
const bootTime = 3 * time.Minute

// maxListed bounds an error that lists others on the lines below it.
const maxListed = 4 << 10

// line takes a line that none of the readers of marked messages has explained.
func (p *parser) line(text string) {
	r := cause.ParseRecord(text)
	if p.lead.Text != "" {
		item := strings.TrimLeft(r.Text, " \t*")
		if item == "" || (len(item) < len(r.Text) && len(p.lead.Text) < maxListed) {
			p.lead.Text += " " + item
			return
		}
		p.endList()
	}
	if isLead(r.Text) {
		p.lead = r
		return
	}
	p.record(r)
}

// isLead reports an error that goes on in the indented lines below it.
func isLead(text string) bool {
	return strings.HasSuffix(text, "occurred:") || strings.HasSuffix(text, ", error:") || strings.HasSuffix(text, "during decoding:") ||
		strings.HasSuffix(text, `":`) && strings.Contains(text, "ailed to ")
}

func (p *parser) endList() {
	if lead := p.lead; lead.Text != "" {
		p.lead = cause.Record{}
		p.record(lead)
	}
}

func (p *parser) record(r cause.Record) {
	if r.Text == "" {
		return
	}
	p.noticeBoot(r)
	switch {
	// Most of what apid and machined log is calls that went well.
	case r.Level == cause.DebugLevel, r.IsPlain() && containsAny(r.Text[:min(len(r.Text), 48)], "OK [/", "/authz/"):
	case r.Writer == cause.TalosWriter || (r.IsPlain() && strings.Contains(r.Text, `{"component": "`)):
		p.services.tick(r)
		if !p.serviceEvent(r) && !p.machineNotice(r) && !p.explained(r, component{}, cause.TalosLog) && !p.quotesError(r) {
			p.unrecognised(r)
		}
	case r.Level == cause.InfoLevel:
	case r.Writer == cause.KernelWriter:
		if !p.explained(r, component{}, cause.KernelLog) {
			p.unrecognised(r)
		}
	case r.IsPlain() && (p.serviceEvent(r) || p.output(r)):
		p.recognised++
	case r.IsPlain() && (isRemark(r.Text) || p.controllerFields(r)):
	default:
		p.programLine(r)
	}
}

var bootSigns = []string{"Linux version ", "initialize sequence", "boot sequence: ", "task startAllServices", "(Starting): ", "(Preparing): ", "Started task ", "bootstrap request received", "[initramfs]"}

// noticeBoot looks for signs that the text covers a start, when much fails in passing.
func (p *parser) noticeBoot(r cause.Record) {
	if p.sawStart {
		return
	}
	p.sawStart = (r.Uptime > 0 && r.Uptime < bootTime) || (r.Writer != cause.AnyWriter && containsAny(r.Text, bootSigns...)) || r.IsRunStart()
}

// isRemark tells a person's words about an error from the error.
func isRemark(text string) bool {
	return strings.HasSuffix(text, "?") && !containsAny(text, "right host or port", "rpc error") || strings.HasPrefix(text, "I ") || strings.HasPrefix(text, "I'") ||
		(strings.Contains(text, " I ") && !strings.Contains(text, ": "))
}

func (p *parser) explained(r cause.Record, c component, log cause.Log) bool {
	line, ok := log.MatchRecord(r)
	if ok {
		p.reportLine(r, line, c)
	}
	return ok
}

// quotesError reads an error that Talos passes on: that of a request which it has
// turned down or retries, or one of the system that healthy nodes do not log as they start.
func (p *parser) quotesError(r cause.Record) bool {
	isOfSystem := containsAny(r.Text, "no space left", "input/output error", "x509: ", "microarchitecture")
	isOfSystem = isOfSystem || strings.HasPrefix(r.Text, "retrying error: ")
	if (!isOfSystem && !containsAny(r.Text, " failed: ", "key handler")) || strings.Contains(r.Text, " [/") {
		return false
	}
	own, general := p.matches.of(cause.ContainerLog, r)
	switch {
	case isOfSystem && own.Weight > cause.Unrecognised && own.Cause != finding.Other:
		p.reportLine(r, own, component{})
	case !isOfSystem && (general.Family == cause.ClientMessage || general.Family == cause.VolumeMessage) && r.IsPlain():
		p.reportLine(r, general, component{})
	default:
		return false
	}
	return true
}

// programLine tries the table of the program that seems to have written the
// line, and then the causes that any text can show.
func (p *parser) programLine(r cause.Record) {
	c := writerOf(r, p.about)
	own, general := p.matches.of(c.log, r)
	if own.Weight == cause.RunStart {
		return
	}
	if c.problem == nil && (own.Weight != 0 || general.Weight != 0) {
		if signed := signedBy(r); signed.problem != nil {
			c = signed
			own, general = p.matches.of(c.log, r)
		}
	}
	if general.Weight == cause.Transient && endsCommand(r) {
		general.Weight = cause.Recognised
	}
	if own.Weight == cause.Transient && endsCommand(r) {
		own.Weight = cause.Recognised
		if c.problem == nil && has(pasted.CommandFailing, own.Cause) {
			own.Family = cause.ClientMessage
		}
	}
	isNamed := own.Weight != 0 && own.Cause != finding.Other
	switch {
	// A program that pulls images for others is not down when a pull fails.
	case general.Family == cause.ImageMessage && c.log != cause.ContainerLog && !r.IsPlain():
		if general.Weight = cause.Transient; general.Cause != finding.Other {
			p.reportLine(r, general, component{})
		}
	case isNamed && c.problem != nil && (general.Family != cause.ClientMessage || !r.IsPlain()):
		p.reportLine(r, own, c)
	case general.Weight != 0 && (c.problem == nil || general.Family == c.log.Family() || r.IsPlain() || general.Cause == cause.ClientCertificateExpired):
		if own.Weight == cause.Fatal {
			general.Weight = cause.Fatal
		}
		p.reportLine(r, general, c)
	// A bare line may be a remark, so the loose patterns count only in a chain of errors.
	case isNamed && (!r.IsPlain() || own.Weight == cause.Fatal || strings.Contains(r.Text, ": ")), own.Weight == cause.Fatal && c.problem != nil:
		p.reportLine(r, own, c)
	case own.Weight != 0 && !p.isGuessing:
		p.telling.add(own)
	}
}

// commandErrors start the errors that only a command prints.
var commandErrors = []string{"Error from server", "error execution phase ", "error detecting the lowest ", "error fetching controlplane ", "error fetching worker ", "failed upgrading kubelet: "}

// endsCommand reports an error of talosctl, kubectl or kubeadm, which no retry follows.
func endsCommand(r cause.Record) bool {
	starts := func(opening string) bool { return strings.HasPrefix(r.Text, opening) }
	return r.IsPlain() && r.Clock().IsZero() && (slices.ContainsFunc(commandErrors, starts) || starts("error ") && strings.Contains(r.Text, "rpc error: code = "))
}

// unrecognised offers a line of Talos or of the kernel as a telling one.
func (p *parser) unrecognised(r cause.Record) {
	if !p.isGuessing && containsAny(r.Text, "failed", "Failed", "error", "Error") && !strings.Contains(r.Text, " [/") {
		p.telling.add(cause.Line{Weight: cause.Unrecognised, Message: r.Message()})
	}
}

// matches remembers what messages showed, since a log repeats a few without end.
type matches map[matchKey][2]cause.Line

type matchKey struct {
	log     cause.Log
	level   cause.Level
	message string
}

const (
	maxMatches      = 2048
	maxMatchedBytes = 2048
)

// of returns what a record shows as a line of this log, and as any text.
func (m matches) of(log cause.Log, r cause.Record) (own, general cause.Line) {
	key := matchKey{log, r.Level, r.Message()}
	found, known := m[key]
	if !known {
		if !isTeardown(key.message) {
			found[0], _ = log.MatchRecord(r)
			found[1], _ = cause.MatchAny(key.message)
		}
		if len(m) == maxMatches {
			clear(m)
		}
		if len(r.Text) <= maxMatchedBytes {
			m[key] = found
		}
	}
	return found[0], found[1]
}
