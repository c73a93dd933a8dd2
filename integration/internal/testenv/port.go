package testenv

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"syscall"
)

// The range lies below the ports that Linux and macOS hand out themselves, so
// no outgoing connection takes the port of a server that is down.
const firstPort, portCount = 20000, 12000

// portLocks keeps the sockets from being collected, which would close them.
var portLocks sync.Map

// FreePort returns a loopback TCP port that is this process's own until it
// exits. Holding the UDP port of the same number keeps other test binaries off it.
func FreePort() (int, error) {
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
		portLocks.Store(port, lock)
		return port, nil
	}
	return 0, fmt.Errorf("find a free port: %w", err)
}

// FreeAddr returns a FreePort as host:port.
func FreeAddr() (string, error) {
	port, err := FreePort()
	if err != nil {
		return "", err
	}
	return loopbackAddr(port), nil
}

func loopbackAddr(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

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
