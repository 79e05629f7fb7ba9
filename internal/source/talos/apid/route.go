package apid

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	cosi "github.com/cosi-project/runtime/api/v1alpha1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/taloshealthexporter/talos-health-exporter/internal/source/talos/read"
	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// Route is a way to one node, for the length of one job. It is a read.Client.
type Route struct {
	ctx  context.Context
	Link *Link
	// Target is the node's address, or empty for the endpoint itself.
	Target string
	broken atomic.Bool
}

// Route returns a way to the node at an address, which ends with ctx.
func (l *Link) Route(ctx context.Context, target string) *Route {
	if target != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "node", target)
	}
	return &Route{ctx: ctx, Link: l, Target: target}
}

// Aside returns the same way, for calls whose failure does not count as the job's.
func (r *Route) Aside() *Route { return &Route{ctx: r.ctx, Link: r.Link, Target: r.Target} }

// Broken reports whether a call has failed through the endpoint's fault, after
// which the job's failures say nothing about the node.
func (r *Route) Broken() bool { return r.broken.Load() }

// Call implements read.Client.
func (r *Route) Call(method string, request, reply proto.Message) error {
	return r.call(r.Link.timeout, func(ctx context.Context) error { return r.Link.conn.Invoke(ctx, method, request, reply) })
}

// Get implements read.Client.
func (r *Route) Get(key read.Key) (read.Resource, error) {
	var reply cosi.GetResponse
	err := r.Call(cosi.State_Get_FullMethodName, &cosi.GetRequest{Namespace: key.Namespace, Type: key.Kind, Id: key.ID, Options: &cosi.GetOptions{}}, &reply)
	return resourceOf(reply.GetResource()), err
}

// List implements read.Client.
func (r *Route) List(key read.Key, each func(read.Resource) error) error {
	request := &cosi.ListRequest{Namespace: key.Namespace, Type: key.Kind, Options: &cosi.ListOptions{}}
	return stream(r, cosi.State_List_FullMethodName, request, func(reply *cosi.ListResponse) error { return each(resourceOf(reply.GetResource())) })
}

// Watch calls changed whenever a resource of the key's kind changes, until the
// stream ends.
func (r *Route) Watch(key read.Key, changed func()) error {
	request := &cosi.WatchRequest{Namespace: key.Namespace, Type: key.Kind, Options: &cosi.WatchOptions{}, ApiVersion: 1}
	return describe(receive(r.ctx, r.Link, cosi.State_Watch_FullMethodName, request, func(reply *cosi.WatchResponse) error {
		for _, event := range reply.GetEvent() {
			switch event.GetEventType() {
			case cosi.EventType_CREATED, cosi.EventType_UPDATED, cosi.EventType_DESTROYED:
				changed()
			case cosi.EventType_ERRORED:
				// No event follows, though the stream stays open.
				return errors.New("the watch fell behind")
			}
		}
		return nil
	}), 0)
}

func resourceOf(resource *cosi.Resource) read.Resource {
	meta := resource.GetMetadata()
	return read.Resource{
		ID: meta.GetId(), Owner: meta.GetOwner(), Spec: resource.GetSpec().GetYamlSpec(),
		Created: read.TimeOf(meta.GetCreated()), Updated: read.TimeOf(meta.GetUpdated()),
	}
}

// call runs one request under a deadline; request may be run twice. A dead node
// and a dead endpoint give the same error, so silence is ErrNoAnswer only where
// the endpoint is seen to work meanwhile, and otherwise ErrEndpoint.
func (r *Route) call(timeout time.Duration, request func(context.Context) error) error {
	ctx := r.ctx
	// One quick failure may be a connection that dropped and came straight back.
	for retried := false; ; retried = true {
		began := time.Now()
		witnessed, err := r.witness(ctx, timeout, request)
		if !isSilence(err) {
			switch err = describe(err, timeout); {
			case errors.Is(err, errNotForwarded):
				r.Link.refuses.Store(true)
			case !errors.Is(err, state.ErrDenied):
				r.Link.answered(began)
			}
			return err
		}
		if !isTimeout(err) {
			witnessed = ctx.Err() == nil && r.Link.worksSince(ctx, time.Now())
		}
		if !witnessed {
			r.broken.Store(true)
			return fmt.Errorf("%w: %s", ErrEndpoint, describe(err, timeout).Error())
		}
		if retried || isTimeout(err) {
			return describe(err, timeout)
		}
	}
}

// witness runs a request, and reports whether the endpoint answered something else
// while this one hung. Asking afterwards would miss an endpoint that froze for
// just as long as the call.
func (r *Route) witness(ctx context.Context, timeout time.Duration, request func(context.Context) error) (bool, error) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	var witnessed atomic.Bool
	witness := time.AfterFunc(timeout/3, func() {
		if r.Link.worksSince(ctx, began.Add(timeout/6)) && time.Since(began) < timeout-timeout/10 {
			witnessed.Store(true)
		}
	})
	defer witness.Stop()
	err := request(ctx)
	return witnessed.Load(), err
}

// stream hands every message of a list or a log to each. Those run to megabytes,
// so it has half as long again as a call.
func stream[Message any](r *Route, method string, request proto.Message, each func(*Message) error) error {
	var cutOff error
	return r.call(r.Link.timeout*3/2, func(ctx context.Context) error {
		// What has been handed on cannot be taken back for a second try.
		if cutOff != nil {
			return cutOff
		}
		begun := false
		err := receive(ctx, r.Link, method, request, func(message *Message) error { begun = true; return each(message) })
		if begun {
			cutOff = err
		}
		return err
	})
}

func receive[Message any](ctx context.Context, l *Link, method string, request proto.Message, each func(*Message) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s, err := l.conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, method)
	if err == nil {
		err = s.SendMsg(request)
	}
	for err == nil {
		message := new(Message)
		if err = s.RecvMsg(message); err == nil {
			err = each(message)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
