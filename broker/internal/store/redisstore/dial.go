package redisstore

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"
)

// dialer makes connections that can be cut from outside. A canceled context does not
// wake a call that waits for a frozen server; only the end of its connection does.
type dialer struct {
	timeout time.Duration
	// tls is nil without TLS.
	tls func() (*tls.Config, error)
}

type dialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// until returns a function whose connections are cut when life ends.
func (d dialer) until(life context.Context) dialFunc {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, d.timeout)
		defer cancel()
		defer context.AfterFunc(life, cancel)()

		raw, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		conn := &cutConn{Conn: raw, release: context.AfterFunc(life, func() { _ = raw.Close() })}
		if d.tls == nil {
			return conn, nil
		}
		secure, err := d.handshake(ctx, conn, addr)
		if err != nil {
			_ = conn.Close()
			return nil, fmt.Errorf("TLS with %s: %w", addr, err)
		}
		return secure, nil
	}
}

func (d dialer) handshake(ctx context.Context, conn net.Conn, addr string) (net.Conn, error) {
	config, err := d.tls()
	if err != nil {
		return nil, err
	}
	if config.ServerName == "" {
		if config.ServerName, _, err = net.SplitHostPort(addr); err != nil {
			return nil, err
		}
	}
	secure := tls.Client(conn, config)
	return secure, secure.HandshakeContext(ctx)
}

// cutConn reports a cut as EOF, after which go-redis sends the call again.
type cutConn struct {
	net.Conn
	release func() bool
}

func (c *cutConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	return n, cutAsEOF(err)
}

func (c *cutConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	return n, cutAsEOF(err)
}

func (c *cutConn) SetReadDeadline(t time.Time) error  { return cutAsEOF(c.Conn.SetReadDeadline(t)) }
func (c *cutConn) SetWriteDeadline(t time.Time) error { return cutAsEOF(c.Conn.SetWriteDeadline(t)) }

func (c *cutConn) Close() error {
	c.release()
	return c.Conn.Close()
}

// SyscallConn lets go-redis see that an idle connection has ended before it uses it.
func (c *cutConn) SyscallConn() (syscall.RawConn, error) { return c.Conn.(syscall.Conn).SyscallConn() }

func cutAsEOF(err error) error {
	if errors.Is(err, net.ErrClosed) {
		return io.EOF
	}
	return err
}
