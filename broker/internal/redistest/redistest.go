// Package redistest runs a real redis-server for a test.
package redistest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"
)

const startTimeout = time.Minute

// Server is a redis-server on loopback. Call its methods from one goroutine.
type Server struct {
	// Addr is the server's host:port. It stays the same across restarts.
	Addr string
	// URL is Addr as a redis:// URL.
	URL string

	tb      testing.TB
	program string
	args    []string
	dir     string
	cmd     *exec.Cmd
	exited  chan struct{}
}

// Start runs a server until the test ends, and returns once it answers. The
// server keeps nothing on disk unless extraArgs, which override the defaults,
// say so: "--appendonly", "yes", "--appendfsync", "always".
func Start(tb testing.TB, extraArgs ...string) *Server {
	tb.Helper()
	program, err := findServer()
	if err != nil {
		tb.Fatal(err)
	}
	port := strconv.Itoa(reservePort(tb))
	s := &Server{Addr: net.JoinHostPort("127.0.0.1", port), tb: tb, program: program, dir: tb.TempDir()}
	s.URL = "redis://" + s.Addr
	s.args = append([]string{"--bind", "127.0.0.1", "--port", port, "--dir", s.dir, "--save", ""}, extraArgs...)
	tb.Cleanup(s.Stop)
	s.Restart()
	return s
}

// Stop kills the server, as a crash would, and waits for it. It can be repeated.
func (s *Server) Stop() {
	if s.cmd == nil {
		return
	}
	_ = s.cmd.Process.Kill() // It fails only if the server has already exited.
	<-s.exited
	s.cmd = nil
}

// Restart stops the server if it is running, and starts it on the same address
// and folder. Only what it had written to disk comes back.
func (s *Server) Restart() {
	s.tb.Helper()
	s.Stop()
	if err := s.start(); err != nil {
		s.Stop()
		log, _ := os.ReadFile(s.logPath())
		s.tb.Fatalf("start redis-server: %v\n%s", err, log)
	}
}

func (s *Server) logPath() string { return filepath.Join(s.dir, "redis.log") }

func (s *Server) start() error {
	log, err := os.Create(s.logPath())
	if err != nil {
		return err
	}
	defer log.Close()

	cmd := exec.Command(s.program, s.args...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = dieWithParent()
	started, exited := make(chan error), make(chan struct{})
	go func() {
		// Linux ties the child to the thread that started it, not to the process.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // ProcessState holds the result.
		}
	}()
	if err := <-started; err != nil {
		return err
	}
	s.cmd, s.exited = cmd, exited

	timeout := time.After(startTimeout)
	for !answers(s.Addr) {
		select {
		case <-exited:
			return errors.New(cmd.ProcessState.String())
		case <-timeout:
			return fmt.Errorf("no answer on %s after %v", s.Addr, startTimeout)
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil
}

// answers reports whether the server takes commands. A demand for a password counts.
func answers(addr string) bool {
	conn, err := net.DialTimeout("tcp", addr, time.Second)
	if err != nil {
		return false
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(time.Second)); err != nil {
		return false
	}
	if _, err := io.WriteString(conn, "PING\r\n"); err != nil {
		return false
	}
	reply, err := bufio.NewReader(conn).ReadString('\n')
	return err == nil && !strings.HasPrefix(reply, "-LOADING")
}

// findServer looks in .tools/bin, in the working directory or one above it, and then on PATH.
func findServer() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if path, err := exec.LookPath(filepath.Join(dir, ".tools", "bin", "redis-server")); err == nil {
			return path, nil
		}
	}
	if path, err := exec.LookPath("redis-server"); err == nil {
		return path, nil
	}
	return "", errors.New("redis-server is not in .tools/bin or on PATH: run `make servers`")
}
