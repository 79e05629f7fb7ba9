// Package read turns what a Talos node says into state. It holds no connection,
// so the same readers serve a live node and a support bundle.
package read

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"sync"
	"time"

	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/taloshealthexporter/talos-health-exporter/internal/redact"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Client is one node's side of the Talos API. It may be called concurrently, and
// returns state.ErrUnavailable for what it never has.
type Client interface {
	// Get returns ErrNotFound if there is no such resource.
	Get(key Key) (Resource, error)
	// List passes on each resource of a kind as it arrives.
	List(key Key, each func(Resource) error) error
	// Call makes a unary call, by its full gRPC name.
	Call(method string, request, reply proto.Message) error
	// Log writes the last lines of a log to w.
	Log(log state.Log, lines int, w io.Writer) error
}

// ErrNotFound means that a node has no such resource.
var ErrNotFound = errors.New("not found")

// Key names a COSI resource, or with no ID a kind of them.
type Key struct {
	Namespace, Kind, ID string
}

// Resource is a COSI resource with its spec as YAML, whose field names have held
// across versions where protobuf numbers have not. The machinery's typed
// resources would also link megabytes of unused code.
type Resource struct {
	ID, Owner        string
	Created, Updated time.Time
	Spec             string
}

// Decode reads the spec into a struct with yaml tags.
func (r Resource) Decode(spec any) error {
	if err := yaml.Unmarshal([]byte(r.Spec), spec); err != nil {
		return YAMLError(err)
	}
	return nil
}

// ErrMalformed matches what YAMLError returns.
var ErrMalformed = errors.New("malformed YAML, or a value of the wrong type")

var yamlLine = regexp.MustCompile(`\bline (\d+)`)

// YAMLError keeps only the place, because the parser quotes what it stumbles on.
func YAMLError(err error) error {
	if place := yamlLine.FindString(err.Error()); place != "" {
		return fmt.Errorf("%w, at %s", ErrMalformed, place)
	}
	return ErrMalformed
}

// Bounds on what one node can make the exporter keep.
const (
	// maxListed is well above the members of the largest cluster.
	maxListed  = 20_000
	maxEntries = 32
)

// Get reads one resource's spec into spec.
func Get[Spec any](c Client, key Key, spec *Spec) (Resource, error) {
	resource, err := c.Get(key)
	if err == nil {
		err = resource.Decode(spec)
	}
	if err != nil {
		return Resource{}, fmt.Errorf("reading %s: %w", key.Kind, err)
	}
	return resource, nil
}

// List converts each resource as it arrives, so that only the results are held.
func List[Item any](c Client, key Key, convert func(Resource) (Item, error)) ([]Item, error) {
	var items []Item
	err := c.List(key, func(resource Resource) error {
		if len(items) == maxListed {
			return fmt.Errorf("there are more than %d", maxListed)
		}
		item, err := convert(resource)
		items = append(items, item)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", key.Kind, err)
	}
	return items, nil
}

type replyOf[Message any] interface {
	proto.Message
	GetMessages() []*Message
}

// Call makes a unary call, and returns the one message of its reply.
func Call[Message any](c Client, method string, request proto.Message, reply replyOf[Message]) (*Message, error) {
	if err := c.Call(method, request, reply); err != nil {
		return nil, err
	}
	if len(reply.GetMessages()) == 0 {
		return nil, errors.New("the reply is empty")
	}
	return reply.GetMessages()[0], nil
}

// Together runs independent reads at once, so that those that hang share one wait.
func Together(reads ...func()) {
	var group sync.WaitGroup
	for i, read := range reads {
		if i == len(reads)-1 {
			read()
		} else {
			group.Go(read)
		}
	}
	group.Wait()
}

// optional drops the error of something that a node need not have.
func optional(err error) error {
	if errors.Is(err, ErrNotFound) || errors.Is(err, state.ErrUnavailable) {
		return nil
	}
	return err
}

// unlessAbsent drops the error of a resource that exists only where its feature is on.
func unlessAbsent(err error) error {
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

// Failed reports whether an error is worth another try.
func Failed(err error) bool {
	return err != nil && !errors.Is(err, state.ErrUnavailable)
}

// TimeOf returns zero for a time that is not set.
func TimeOf(stamp *timestamppb.Timestamp) time.Time {
	if stamp.GetSeconds() <= 0 {
		return time.Time{}
	}
	return stamp.AsTime()
}

// AtMost returns the first items of a list.
func AtMost[T any](items []T, limit int) []T {
	return items[:min(len(items), limit)]
}

func cleanAll(texts []string) []string {
	var cleaned []string
	for _, text := range AtMost(texts, maxEntries) {
		cleaned = append(cleaned, redact.Text(text))
	}
	return cleaned
}
