package testenv_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/reconq/reconq/integration/internal/testenv"
)

func proxyToEcho(t *testing.T) *testenv.Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn) // Faults end it with errors.
			}()
		}
	}()
	proxy, err := testenv.StartProxy(listener.Addr().String())
	must(t, err)
	t.Cleanup(proxy.Stop)
	return proxy
}

func dial(t *testing.T, addr string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func send(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(conn, text)
	must(t, err)
}

func expect(t *testing.T, conn net.Conn, want string) {
	t.Helper()
	must(t, conn.SetReadDeadline(time.Now().Add(patience)))
	got := make([]byte, len(want))
	if _, err := io.ReadFull(conn, got); err != nil || string(got) != want {
		t.Fatalf("read %q, %v; want %q", got, err, want)
	}
}

func echo(t *testing.T, conn net.Conn) {
	t.Helper()
	send(t, conn, "hello")
	expect(t, conn, "hello")
}

func expectSilence(t *testing.T, conn net.Conn) {
	t.Helper()
	must(t, conn.SetReadDeadline(time.Now().Add(200*time.Millisecond)))
	if n, err := conn.Read(make([]byte, 1)); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("read %d bytes, %v; want silence", n, err)
	}
}

func expectClosed(t *testing.T, conn net.Conn) {
	t.Helper()
	must(t, conn.SetReadDeadline(time.Now().Add(patience)))
	if n, err := conn.Read(make([]byte, 1)); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("read %d bytes, %v; want a closed connection", n, err)
	}
}

func TestProxyCut(t *testing.T) {
	t.Parallel()
	proxy := proxyToEcho(t)
	old := dial(t, proxy.Addr)
	echo(t, old)

	proxy.Cut()
	expectClosed(t, old)
	expectClosed(t, dial(t, proxy.Addr))

	proxy.Heal()
	echo(t, dial(t, proxy.Addr))
}

func TestProxyBlackHoleHoldsBytesUntilHealed(t *testing.T) {
	t.Parallel()
	proxy := proxyToEcho(t)
	old := dial(t, proxy.Addr)
	echo(t, old)

	proxy.BlackHole()
	conns := []net.Conn{old, dial(t, proxy.Addr)}
	for _, conn := range conns {
		send(t, conn, "held")
		expectSilence(t, conn)
	}
	proxy.Heal()
	for _, conn := range conns {
		expect(t, conn, "held")
	}
}

func TestProxySilenceSparesNewConnections(t *testing.T) {
	t.Parallel()
	proxy := proxyToEcho(t)
	old := dial(t, proxy.Addr)
	echo(t, old)

	proxy.Silence()
	send(t, old, "held")
	echo(t, dial(t, proxy.Addr))
	expectSilence(t, old)

	proxy.Stop()
	expectClosed(t, old)
}

func TestProxyDelayKeepsEveryByteInOrder(t *testing.T) {
	t.Parallel()
	const delay = 100 * time.Millisecond
	proxy := proxyToEcho(t)
	proxy.Delay(delay)
	conn := dial(t, proxy.Addr)
	sent := make([]byte, 1<<20)
	rand.Read(sent)

	start := time.Now()
	must(t, conn.SetDeadline(start.Add(patience)))
	send(t, conn, string(sent))
	must(t, conn.(*net.TCPConn).CloseWrite())
	got, err := io.ReadAll(conn)
	must(t, err)
	if !bytes.Equal(got, sent) {
		t.Errorf("got %d bytes back that differ from the %d sent", len(got), len(sent))
	}
	if took := time.Since(start); took < 2*delay {
		t.Errorf("the round trip took %v, want at least %v", took, 2*delay)
	}
}
