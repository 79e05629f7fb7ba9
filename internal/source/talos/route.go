package talos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/siderolabs/talos/pkg/machinery/api/machine"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/taloshealthexporter/talos-health-exporter/internal/state"
)

// route is a way to one node, for the length of one job.
type route struct {
	link *link
	// target is the node's address, or empty for the endpoint itself.
	target string
	// broken is set once a call has failed through the endpoint's fault, after
	// which the job's failures say nothing about the node.
	broken atomic.Bool
}

func (r *route) machine() machine.MachineServiceClient {
	return machine.NewMachineServiceClient(r.link.conn)
}

// call runs one request under a deadline; request may be run twice. A dead node
// and a dead endpoint give the same error, so silence is errNoAnswer only where
// the endpoint is seen to work meanwhile, and otherwise errEndpoint.
func (r *route) call(ctx context.Context, timeout time.Duration, request func(context.Context) error) error {
	if r.target != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "node", r.target)
	}
	// One quick failure may be a connection that dropped and came straight back.
	for retried := false; ; retried = true {
		began := time.Now()
		witnessed, err := r.watch(ctx, timeout, request)
		if !isSilence(err) {
			switch err = describe(err, timeout); {
			case errors.Is(err, errNotForwarded):
				r.link.refuses.Store(true)
			case !errors.Is(err, state.ErrDenied):
				r.link.answered(began)
			}
			return err
		}
		if !isTimeout(err) {
			witnessed = ctx.Err() == nil && r.link.worksSince(ctx, time.Now())
		}
		if !witnessed {
			r.broken.Store(true)
			return fmt.Errorf("%w: %s", errEndpoint, describe(err, timeout).Error())
		}
		if retried || isTimeout(err) {
			return describe(err, timeout)
		}
	}
}

// watch runs a request, and reports whether the endpoint answered something else
// while this one hung. Asking afterwards would miss an endpoint that froze for
// just as long as the call.
func (r *route) watch(ctx context.Context, timeout time.Duration, request func(context.Context) error) (bool, error) {
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	var witnessed atomic.Bool
	witness := time.AfterFunc(timeout/3, func() {
		if r.link.worksSince(ctx, began.Add(timeout/6)) && time.Since(began) < timeout-timeout/10 {
			witnessed.Store(true)
		}
	})
	defer witness.Stop()
	err := request(ctx)
	return witnessed.Load(), err
}

// ask makes a unary call. Replies to a call for one node hold one message.
func ask[Request, Message any, Reply interface{ GetMessages() []*Message }](ctx context.Context, r *route,
	method func(context.Context, Request, ...grpc.CallOption) (Reply, error), request Request,
) (*Message, error) {
	var reply Reply
	err := r.call(ctx, r.link.timeout, func(ctx context.Context) (err error) {
		reply, err = method(ctx, request)
		return err
	})
	if err != nil {
		return nil, err
	}
	if len(reply.GetMessages()) == 0 {
		return nil, errors.New("the reply is empty")
	}
	return reply.GetMessages()[0], nil
}

// drain hands every message of a stream to each, until each fails.
func drain[Message any](stream interface{ Recv() (*Message, error) }, each func(*Message) error) error {
	for {
		message, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = each(message)
		}
		if err != nil {
			return err
		}
	}
}

// together runs independent reads at once, so that those that hang share one wait.
func together(reads ...func()) {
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
