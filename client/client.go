package client

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/reconq/reconq/client/internal/route"
	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

// Client talks to a set of brokers that share one store. It is safe for
// concurrent use.
type Client struct {
	log      *slog.Logger
	brokers  *route.Brokers
	channel  *route.Channel
	enqueuer *enqueuer

	mu      sync.Mutex // orders the start of a worker against Close
	closing context.Context
	close   context.CancelFunc
	workers sync.WaitGroup
}

// New returns a client of the brokers at target. It connects on first use.
//
// The target is one address, or several separated by commas. An address is
// "host:port", where the port defaults to 7420 and a DNS name may stand for many
// brokers, as a headless Service does. It may also be a gRPC URI, such as
// "unix:///run/reconq.sock", or "passthrough:///name" for a custom dialer.
func New(target string, opts ...Option) (*Client, error) {
	var o clientOptions
	for _, opt := range opts {
		opt(&o)
	}
	dial, err := o.dialOptions()
	if err != nil {
		return nil, invalid(err)
	}
	brokers, err := route.Parse(target, net.DefaultResolver.LookupHost, dial)
	if err != nil {
		return nil, invalid(err)
	}
	c := &Client{log: cmp.Or(o.log, slog.Default()), brokers: brokers, channel: brokers.Channel()}
	c.enqueuer = newEnqueuer(reconqv1.NewWorkerServiceClient(c.channel))
	c.closing, c.close = context.WithCancel(context.Background())
	return c, nil
}

// Close stops every [Client.Work] call, as if its context had ended, and waits for it to return. A handler
// must therefore not call Close. Close then ends all other calls and closes the connections. It is safe to
// call more than once.
func (c *Client) Close() error {
	c.mu.Lock()
	c.close()
	c.mu.Unlock()
	c.workers.Wait()
	c.enqueuer.close()
	c.channel.Close()
	return nil
}

// Operator returns the service that inspects and controls queues. If a broker is unavailable, the call is
// retried on the other brokers, unless it is a drop, cancellation, purge or resync that may already have
// been applied. Give calls a deadline: after a call times out, the next call prefers another broker.
func (c *Client) Operator() reconqv1.OperatorServiceClient {
	return reconqv1.NewOperatorServiceClient(c.channel)
}

// Objects returns the service that reads objects through the brokers, for a queue that has
// shareObjects. Its calls choose a broker as those of [Client.Operator] do.
func (c *Client) Objects() reconqv1.ObjectServiceClient {
	return reconqv1.NewObjectServiceClient(c.channel)
}

// codedError adds a gRPC status code to an error. errors.Is still finds the wrapped error.
type codedError struct {
	error
	code codes.Code
}

func (e codedError) Unwrap() error              { return e.error }
func (e codedError) GRPCStatus() *status.Status { return status.New(e.code, e.Error()) }

func invalid(err error) error { return codedError{err, codes.InvalidArgument} }
