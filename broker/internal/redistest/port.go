package redistest

import (
	"io"
	"math/rand/v2"
	"net"
	"syscall"
	"testing"
)

// The range lies below the ports that Linux and macOS hand out themselves, so
// no outgoing connection takes the port of a server that is down.
const firstPort, portCount = 20000, 12000

// reservePort returns a loopback TCP port that is the test's own until it ends.
// Holding the UDP port of the same number keeps other test binaries off it; the
// integration module follows the same rule.
func reservePort(tb testing.TB) int {
	tb.Helper()
	loopback := net.IPv4(127, 0, 0, 1)
	var err error
	for range 100 {
		port := firstPort + rand.IntN(portCount)
		var lock io.Closer
		if lock, err = net.ListenUDP("udp", &net.UDPAddr{IP: loopback, Port: port}); err != nil {
			continue
		}
		if err = probe(port); err != nil {
			lock.Close()
			continue
		}
		tb.Cleanup(func() { lock.Close() })
		return port
	}
	tb.Fatalf("find a free port: %v", err)
	return 0
}

// probe checks that the TCP port is unused. It keeps forks out meanwhile: a
// child would hold the socket open until its exec.
func probe(port int) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(fd)
	return syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port})
}
