package kube

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/httpstream"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
)

// forwarded is a connection with a port-forward of its own, which ends when it is closed.
type forwarded struct {
	net.Conn
	stop     context.CancelFunc
	observer *observer
}

func (f *forwarded) Close() error {
	defer f.stop()
	return f.Conn.Close()
}

// cause returns the kubelet's error if there is one, because err says only that the connection has closed.
func (f *forwarded) cause(err error) error {
	if said := f.observer.kubeletError.Load(); said != nil {
		return errors.New(*said)
	}
	return err
}

// forward connects to a Pod's port as kubectl does: by WebSocket, or else by SPDY.
func (c *cluster) forward(ctx context.Context, pod *corev1.Pod, port int32) (_ *forwarded, err error) {
	url := c.api.Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("portforward").URL()
	byWebSocket, err := portforward.NewSPDYOverWebsocketDialer(url, c.config)
	if err != nil {
		return nil, err
	}
	transport, upgrader, err := spdy.RoundTripperFor(c.config)
	if err != nil {
		return nil, err
	}
	bySPDY := spdy.NewDialer(upgrader, &http.Client{Transport: transport}, http.MethodPost, url)
	o := &observer{dialer: portforward.NewFallbackDialer(byWebSocket, bySPDY, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})}

	running, stop := context.WithCancel(context.Background())
	defer func() {
		if err != nil {
			stop()
		}
	}()
	forwarder, err := portforward.NewOnAddresses(o, []string{"127.0.0.1"}, []string{fmt.Sprint(":", port)}, running.Done(), make(chan struct{}), io.Discard, io.Discard)
	if err != nil {
		return nil, err
	}
	// The dialers take no context. One that is given up on ends when its request does.
	ended := make(chan error, 1)
	go func() { ended <- forwarder.ForwardPorts() }()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case err := <-ended:
		if o.dialError != nil {
			return nil, o.dialError
		}
		return nil, err
	case <-forwarder.Ready:
	}
	ports, err := forwarder.GetPorts()
	if err != nil {
		return nil, err
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", fmt.Sprint("127.0.0.1:", ports[0].Local))
	if err != nil {
		return nil, err
	}
	return &forwarded{Conn: conn, stop: stop, observer: o}, nil
}

// observer is a dialer that keeps two errors: the API server's, which a PortForwarder
// turns into text, and the kubelet's, which it only logs.
type observer struct {
	dialer       httpstream.Dialer
	dialError    error
	kubeletError atomic.Pointer[string]
}

func (o *observer) Dial(protocols ...string) (httpstream.Connection, string, error) {
	conn, protocol, err := o.dialer.Dial(protocols...)
	o.dialError = err
	return observedConnection{conn, o}, protocol, err
}

type observedConnection struct {
	httpstream.Connection
	observer *observer
}

func (c observedConnection) CreateStream(headers http.Header) (httpstream.Stream, error) {
	stream, err := c.Connection.CreateStream(headers)
	if err == nil && headers.Get(corev1.StreamType) == corev1.StreamTypeError {
		stream = errorStream{stream, c.observer}
	}
	return stream, err
}

type errorStream struct {
	httpstream.Stream
	observer *observer
}

func (s errorStream) Read(p []byte) (int, error) {
	n, err := s.Stream.Read(p)
	if n > 0 {
		said := string(p[:n])
		s.observer.kubeletError.CompareAndSwap(nil, &said)
	}
	return n, err
}
