package cluster

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"
)

// transport holds the connections to the API server.
//
// HTTP/2 would put the next request on the same dead connection, so silence
// retires the whole link: new requests get a new one. The old one is closed only
// when its last request ends, because the fault may lie with one aggregated API
// and not with the connection.
type transport struct {
	config *rest.Config

	mu      sync.Mutex
	current *connection // nil once retired
	closed  bool
}

// connection is a client with connections of its own.
type connection struct {
	rest     *rest.RESTClient
	close    func()
	requests int // guarded by transport.mu
}

func newTransport(cfg *rest.Config) (*transport, error) {
	config := metadata.ConfigFor(cfg)
	config.GroupVersion = &schema.GroupVersion{}
	config.QPS, config.RateLimiter = -1, nil
	config.Timeout = 0 // it would cut watches short
	if config.WarningHandler == nil && config.WarningHandlerWithContext == nil {
		config.WarningHandler = rest.NoWarnings{} // each watch would repeat them
	}
	if config.Dial == nil {
		config.Dial = (&net.Dialer{Timeout: 10 * time.Second}).DialContext
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return headerRecorder{next} })
	l, err := newLink(config)
	if err != nil {
		return nil, err
	}
	return &transport{config: config, current: l}, nil
}

func newLink(base *rest.Config) (*connection, error) {
	dialer := connrotation.NewDialer(base.Dial)
	open, cancel := context.WithCancel(context.Background())
	config := rest.CopyConfig(base)
	// net/http lets a dial outlive its request, so tie it to the link.
	config.Dial = func(_ context.Context, network, address string) (net.Conn, error) {
		conn, err := dialer.DialContext(open, network, address)
		if err == nil && open.Err() != nil {
			return nil, errors.Join(open.Err(), conn.Close())
		}
		return conn, err
	}
	client, err := rest.RESTClientFor(config)
	if err != nil {
		cancel()
		return nil, err
	}
	return &connection{rest: client, close: func() { cancel(); dialer.CloseAll() }}, nil
}

func (t *transport) acquire() (*connection, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return nil, ErrClosed
	}
	if t.current == nil {
		l, err := newLink(t.config)
		if err != nil {
			return nil, err
		}
		t.current = l
	}
	t.current.requests++
	return t.current, nil
}

func (t *transport) release(l *connection, retire bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if retire && t.current == l {
		t.current = nil
	}
	if l.requests--; l.requests == 0 && t.current != l {
		l.close()
	}
}

func (t *transport) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.current != nil {
		t.current.close()
	}
	t.current, t.closed = nil, true
}
