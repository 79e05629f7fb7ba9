package page

import (
	"bufio"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/taloshealthexporter/talos-health-exporter/lab/process"
)

const waitLimit = 3 * time.Minute

// A browser is one tab of Chromium, driven by the DevTools protocol over a pipe.
type browser struct {
	t        *testing.T
	chromium *process.Process
	commands *os.File
	replies  *bufio.Reader
	session  string
	lastID   int

	loaded bool
	// requests are the URLs that the open page has asked for.
	requests []string
}

type params map[string]any

func findChromium(t *testing.T) string {
	t.Helper()
	names := []string{"chromium", "chromium-browser", "google-chrome"}
	if named := os.Getenv("LAB_CHROMIUM"); named != "" {
		names = []string{named}
	}
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Fatalf("none of %v was found: install Chromium, or name it in LAB_CHROMIUM", names)
	return ""
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newBrowser(t *testing.T) *browser {
	t.Helper()
	group, err := process.NewGroup()
	must(t, err)
	t.Cleanup(func() { _ = group.Close() })
	theirCommands, commands, err := os.Pipe()
	must(t, err)
	replies, theirReplies, err := os.Pipe()
	must(t, err)
	t.Cleanup(func() { _ = errors.Join(commands.Close(), replies.Close()) })
	must(t, replies.SetDeadline(time.Now().Add(2*waitLimit)))

	cmd := exec.Command(findChromium(t), "--headless", "--remote-debugging-pipe", "--user-data-dir="+group.Path("profile"),
		"--hide-scrollbars", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*")
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox")
	}
	cmd.Env = append(os.Environ(), "HOME="+group.Dir, "TMPDIR="+group.Dir)
	cmd.ExtraFiles = []*os.File{theirCommands, theirReplies}
	b := &browser{t: t, commands: commands, replies: bufio.NewReader(replies)}
	b.chromium, err = group.Start("chromium", cmd)
	must(t, errors.Join(err, theirCommands.Close(), theirReplies.Close()))

	var tab struct{ TargetID, SessionID string }
	b.call("Target.createTarget", params{"url": "about:blank"}, &tab)
	b.call("Target.attachToTarget", params{"targetId": tab.TargetID, "flatten": true}, &tab)
	b.session = tab.SessionID
	b.call("Page.enable", nil, nil)
	b.call("Network.enable", nil, nil)
	return b
}

type message struct {
	ID     int
	Method string
	Params struct{ Request struct{ URL string } }
	Result json.RawMessage
	Error  *struct{ Message string }
}

func (b *browser) next() message {
	b.t.Helper()
	raw, err := b.replies.ReadBytes(0)
	if err != nil {
		b.t.Fatalf("Chromium stopped answering: %v\n%s", err, b.chromium.Tail(20))
	}
	var m message
	must(b.t, json.Unmarshal(raw[:len(raw)-1], &m))
	switch m.Method {
	case "Page.loadEventFired":
		b.loaded = true
	case "Network.requestWillBeSent":
		if !strings.HasPrefix(m.Params.Request.URL, "data:") {
			b.requests = append(b.requests, m.Params.Request.URL)
		}
	}
	return m
}

func (b *browser) call(method string, arguments params, result any) {
	b.t.Helper()
	b.lastID++
	command, err := json.Marshal(struct {
		ID      int    `json:"id"`
		Session string `json:"sessionId,omitempty"`
		Method  string `json:"method"`
		Params  params `json:"params,omitempty"`
	}{b.lastID, b.session, method, arguments})
	must(b.t, err)
	_, err = b.commands.Write(append(command, 0))
	must(b.t, err)
	m := b.next()
	for m.ID != b.lastID {
		m = b.next()
	}
	if m.Error != nil {
		b.t.Fatalf("%s: %s", method, m.Error.Message)
	}
	if result != nil {
		must(b.t, json.Unmarshal(m.Result, result))
	}
}

// A device is a window's width, and a colour scheme.
type device struct {
	width  int
	scheme string
}

func (b *browser) open(url string, d device) {
	b.t.Helper()
	b.call("Emulation.setDeviceMetricsOverride", params{"width": d.width, "height": 700, "deviceScaleFactor": 1, "mobile": d.width < 600}, nil)
	b.call("Emulation.setEmulatedMedia", params{"features": []params{{"name": "prefers-color-scheme", "value": d.scheme}}}, nil)
	b.loaded, b.requests = false, nil
	for b.call("Page.navigate", params{"url": url}, nil); !b.loaded; {
		b.next()
	}
}

// evaluate returns the value of a JavaScript expression in the open page.
func evaluate[T any](b *browser, expression string) T {
	b.t.Helper()
	var reply struct {
		Result           struct{ Value T }
		ExceptionDetails json.RawMessage
	}
	b.call("Runtime.evaluate", params{"expression": expression, "returnByValue": true, "awaitPromise": true}, &reply)
	if reply.ExceptionDetails != nil {
		b.t.Fatalf("%s: %s", expression, reply.ExceptionDetails)
	}
	return reply.Result.Value
}

// await waits until a JavaScript expression is true.
func (b *browser) await(expression string) {
	b.t.Helper()
	for deadline := time.Now().Add(time.Minute); !evaluate[bool](b, expression); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			b.t.Fatalf("never true: %s\n%.2000s", expression, evaluate[string](b, `document.body.innerText`))
		}
	}
}

// hurry makes the timers of pages that are opened later five times as fast. The
// delays that a page has asked for are in its delays.
func (b *browser) hurry() {
	b.t.Helper()
	b.call("Page.addScriptToEvaluateOnNewDocument", params{"source": `window.delays = [];
		(real => window.setTimeout = (work, delay) => (delays.push(delay), real(work, delay / 5)))(setTimeout)`}, nil)
}

// awaitUpdate waits until a hurried page has polled, and is about to again.
func (b *browser) awaitUpdate() {
	b.t.Helper()
	b.await(`delays.length >= 3`)
}

// screenshot pictures the page down to the end of the first element that matches.
func (b *browser) screenshot(file, selector string) {
	b.t.Helper()
	b.call("Emulation.setDeviceMetricsOverride", evaluate[params](b, `({deviceScaleFactor: 1, mobile: false, width: innerWidth,
		height: Math.ceil(document.querySelector('`+selector+`').getBoundingClientRect().bottom) + 10})`), nil)
	var image struct{ Data []byte }
	b.call("Page.captureScreenshot", nil, &image)
	must(b.t, os.WriteFile(file, image.Data, 0o644))
}
