package route

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	// The time that a broker has to accept a connection: less while there are
	// others to try.
	connectTimeout     = time.Second
	lastConnectTimeout = 4 * time.Second
	// enqueueTimeout bounds one attempt at an Enqueue. That call serves many
	// callers, so it has no deadline of its own to get it away from a frozen broker.
	enqueueTimeout = 5 * time.Second
)

// ErrClosed is the error of a call on a closed [Channel].
var ErrClosed = status.Error(codes.Canceled, "the client is closed")

// Channel is a [grpc.ClientConnInterface] that uses one broker until it is unavailable, and then tries the
// call on each of the others.
type Channel struct {
	brokers *Brokers

	mu      sync.Mutex
	current *link
	failed  Address // of the link that was retired last
	links   map[*link]struct{}
	closed  bool
}

// link is a connection, which is closed once it is neither current nor in use.
type link struct {
	conn    *grpc.ClientConn
	address Address
	calls   int
}

// Channel returns a channel that connects on its first call.
func (b *Brokers) Channel() *Channel {
	return &Channel{brokers: b, links: map[*link]struct{}{}}
}

// Invoke makes a unary call.
func (c *Channel) Invoke(ctx context.Context, method string, request, response any, opts ...grpc.CallOption) error {
	return c.try(ctx, func(l *link) (bool, error) {
		defer c.release(l)
		attempt := ctx
		if method == reconqv1.WorkerService_Enqueue_FullMethodName {
			var cancel context.CancelFunc
			attempt, cancel = context.WithTimeout(ctx, enqueueTimeout)
			defer cancel()
		}
		var reached peer.Peer
		err := l.conn.Invoke(attempt, method, request, response, append(slices.Clip(opts), grpc.Peer(&reached))...)
		if status.Code(err) == codes.DeadlineExceeded && attempt != ctx {
			err = status.Errorf(codes.Unavailable, "no answer within %v", enqueueTimeout)
		}
		// These calls are not safe to repeat. A second drop would also drop events that arrived in
		// between, and a second cancellation would cancel the key's next run.
		once := method == reconqv1.OperatorService_DropKeys_FullMethodName || method == reconqv1.OperatorService_CancelRuns_FullMethodName
		return reached.Addr == nil || !once, err
	})
}

// NewStream opens a stream. Once open, it stays with its broker.
func (c *Channel) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	var stream grpc.ClientStream
	err := c.try(ctx, func(l *link) (bool, error) {
		var once sync.Once
		finish := func(err error) {
			once.Do(func() {
				c.judge(l, err)
				c.release(l)
			})
		}
		var err error
		if stream, err = l.conn.NewStream(ctx, desc, method, append(slices.Clip(opts), grpc.OnFinish(finish))...); err != nil {
			finish(err)
		}
		return true, err
	})
	return stream, err
}

// try makes a call on the current link, and then on each address, while brokers
// are unavailable and the call says that it can be repeated. The call must
// release its link.
func (c *Channel) try(ctx context.Context, call func(*link) (repeatable bool, err error)) error {
	var failures []string
	final := func(l *link) (bool, error) {
		repeatable, err := call(l)
		c.judge(l, err)
		if !repeatable || status.Code(err) != codes.Unavailable {
			return true, err
		}
		failures = append(failures, l.address.String()+": "+status.Convert(err).Message())
		return false, nil
	}

	l, err := c.acquire()
	if err != nil {
		return err
	}
	if l != nil {
		// Retry Unauthenticated on a new connection, because this one may use a certificate that has expired.
		if done, err := final(l); done && status.Code(err) != codes.Unauthenticated {
			return err
		}
		failures = nil // its address is tried again, on a new connection
	}

	c.mu.Lock()
	avoid := c.failed
	c.mu.Unlock()
	addresses, err := c.brokers.Resolve(ctx, avoid)
	if ctx.Err() != nil {
		return status.FromContextError(ctx.Err()).Err()
	}
	if err != nil {
		failures = strings.Split(err.Error(), "\n")
	}
	for i, address := range addresses {
		timeout := connectTimeout
		if i == len(addresses)-1 {
			timeout = lastConnectTimeout
		}
		if l, err = c.open(address, timeout); err != nil {
			return err
		}
		if done, err := final(l); done {
			return err
		}
	}
	return status.Error(codes.Unavailable, "no broker is available: "+strings.Join(failures, "; "))
}

// acquire returns the current link, if there is one.
func (c *Channel) acquire() (*link, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, ErrClosed
	}
	if c.current != nil {
		c.current.calls++
	}
	return c.current, nil
}

// open returns a link to address, which becomes the current one if there is none.
func (c *Channel) open(address Address, timeout time.Duration) (*link, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return nil, ErrClosed
	}
	if c.current != nil && c.current.address == address {
		c.current.calls++
		return c.current, nil
	}
	conn, err := c.brokers.Dial(address, timeout)
	if err != nil {
		return nil, status.Errorf(codes.InvalidArgument, "%v: %v", address, err)
	}
	l := &link{conn: conn, address: address, calls: 1}
	c.links[l] = struct{}{}
	if c.current == nil {
		c.current = l
	}
	return l, nil
}

// judge stops using a link if its call found the broker unavailable, timed out, or was not authenticated.
func (c *Channel) judge(l *link, err error) {
	if code := status.Code(err); code != codes.Unavailable && code != codes.DeadlineExceeded && code != codes.Unauthenticated {
		return
	}
	c.update(l, func() {
		if c.current == l {
			c.current, c.failed = nil, l.address
		}
	})
}

func (c *Channel) release(l *link) {
	c.update(l, func() { l.calls-- })
}

// update applies a change under the lock, and closes l if that leaves it unused.
func (c *Channel) update(l *link, change func()) {
	c.mu.Lock()
	change()
	_, open := c.links[l]
	unused := open && l.calls == 0 && l != c.current
	if unused {
		delete(c.links, l)
	}
	c.mu.Unlock()
	if unused {
		_ = l.conn.Close()
	}
}

// Close ends the calls in flight, and refuses later ones.
func (c *Channel) Close() {
	c.mu.Lock()
	links := c.links
	c.closed, c.current, c.links = true, nil, nil
	c.mu.Unlock()
	for l := range links {
		_ = l.conn.Close()
	}
}
