package testenv

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

// Proxy forwards loopback TCP connections, and breaks them on demand. Faults add
// up until Heal. As on a real link, bytes are late or the connection ends: they
// are never reordered or skipped.
type Proxy struct {
	// Addr is the host:port to connect to.
	Addr string

	target   string
	listener net.Listener
	running  sync.WaitGroup

	mu       sync.Mutex
	faults   faults
	changed  chan struct{} // closed and replaced when faults change
	links    map[int]context.CancelFunc
	accepted int // the id of the latest link
	stopped  bool
}

type faults struct {
	cut        bool
	blackHole  bool
	silentUpTo int // links with this id or a lower one are silent
	delay      time.Duration
}

// StartProxy starts a healthy proxy to target, a loopback IP address and port.
func StartProxy(target string) (*Proxy, error) {
	if addr, err := netip.ParseAddrPort(target); err != nil || !addr.Addr().IsLoopback() {
		return nil, fmt.Errorf("proxy target %q is not a loopback IP address and port", target)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start a proxy: %w", err)
	}
	p := &Proxy{
		Addr:     listener.Addr().String(),
		target:   target,
		listener: listener,
		changed:  make(chan struct{}),
		links:    map[int]context.CancelFunc{},
	}
	p.running.Go(p.accept)
	return p, nil
}

// Cut closes every connection, and closes new ones as they come.
func (p *Proxy) Cut() { p.change(func() { p.faults.cut = true }) }

// Delay holds bytes for d in each direction, so a round trip takes 2d longer.
func (p *Proxy) Delay(d time.Duration) { p.change(func() { p.faults.delay = d }) }

// BlackHole lets nothing through, not even a close, on old and new connections.
func (p *Proxy) BlackHole() { p.change(func() { p.faults.blackHole = true }) }

// Silence black-holes the connections that are open now and lets new ones work,
// like a load balancer that has forgotten its flows.
func (p *Proxy) Silence() { p.change(func() { p.faults.silentUpTo = p.accepted }) }

// Heal ends every fault. What was held back is delivered.
func (p *Proxy) Heal() { p.change(func() { p.faults = faults{} }) }

// Stop closes the proxy and its connections, and waits for them. It can be repeated.
func (p *Proxy) Stop() {
	p.listener.Close()
	p.change(func() { p.stopped = true })
	p.running.Wait()
}

func (p *Proxy) change(apply func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	apply()
	if p.faults.cut || p.stopped {
		for _, cancel := range p.links {
			cancel()
		}
	}
	close(p.changed)
	p.changed = make(chan struct{})
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(pollInterval) // Out of file descriptors, for now.
		default:
			p.admit(client)
		}
	}
}

func (p *Proxy) admit(client net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.faults.cut || p.stopped {
		client.Close()
		return
	}
	p.accepted++
	id := p.accepted
	ctx, cancel := context.WithCancel(context.Background())
	p.links[id] = cancel
	p.running.Go(func() {
		defer cancel()
		p.link(ctx, id, client)
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.links, id)
	})
}

// link joins client to the target until both have finished, or ctx ends.
func (p *Proxy) link(ctx context.Context, id int, client net.Conn) {
	defer client.Close()
	if !p.hold(ctx, id, time.Time{}) {
		return
	}
	server, err := new(net.Dialer).DialContext(ctx, "tcp", p.target)
	if err != nil {
		return
	}
	defer server.Close()
	ctx, abort := context.WithCancel(ctx)
	defer abort()
	context.AfterFunc(ctx, func() {
		client.Close()
		server.Close()
	})

	var directions sync.WaitGroup
	for _, ends := range [][2]net.Conn{{client, server}, {server, client}} {
		// Reading ahead keeps a delay from limiting throughput. The bound gives backpressure.
		chunks := make(chan chunk, 256)
		directions.Go(func() { readChunks(ctx, ends[0], chunks) })
		directions.Go(func() {
			if !p.deliver(ctx, id, chunks, ends[1].(*net.TCPConn)) {
				abort()
			}
		})
	}
	directions.Wait()
}

// chunk is the result of one read.
type chunk struct {
	data []byte
	err  error
	read time.Time
}

func readChunks(ctx context.Context, from net.Conn, chunks chan<- chunk) {
	defer close(chunks)
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		select {
		case chunks <- chunk{data: slices.Clone(buffer[:n]), err: err, read: time.Now()}:
		case <-ctx.Done():
			return
		}
		if err != nil {
			return
		}
	}
}

// deliver writes chunks as the faults allow, and reports whether they ended cleanly.
func (p *Proxy) deliver(ctx context.Context, id int, chunks <-chan chunk, to *net.TCPConn) bool {
	for c := range chunks {
		if !p.hold(ctx, id, c.read) {
			return false
		}
		if _, err := to.Write(c.data); err != nil {
			return false
		}
		if errors.Is(c.err, io.EOF) {
			return to.CloseWrite() == nil
		}
	}
	return false
}

// hold waits until link id may pass on what it read at the given time, and
// reports whether the link is still open.
func (p *Proxy) hold(ctx context.Context, id int, read time.Time) bool {
	for {
		p.mu.Lock()
		f, changed := p.faults, p.changed
		p.mu.Unlock()
		if ctx.Err() != nil {
			return false
		}

		var due <-chan time.Time
		if !f.blackHole && id > f.silentUpTo {
			left := time.Until(read.Add(f.delay))
			if left <= 0 {
				return true
			}
			due = time.After(left)
		}
		select {
		case <-due:
		case <-changed:
		case <-ctx.Done():
		}
	}
}
