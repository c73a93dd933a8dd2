// Package redistest runs real Redis servers for a test: alone, under Sentinel, or as a Cluster.
package redistest

import (
	"bufio"
	"context"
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
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

const startTimeout = time.Minute

// Server is a redis-server on loopback. Call its methods from one goroutine.
type Server struct {
	// Addr is the server's host:port. It stays the same across restarts.
	Addr string
	// URL is Addr as a redis:// URL.
	URL string
	// Port is that of Addr.
	Port string

	tb      testing.TB
	program string
	args    []string
	dir     string
	cmd     *exec.Cmd
	exited  chan struct{}
	client  *redis.Client
}

// Start runs a server until the test ends, and returns once it answers. The
// server keeps nothing on disk unless extraArgs, which override the defaults,
// say so: "--appendonly", "yes", "--appendfsync", "always".
func Start(tb testing.TB, extraArgs ...string) *Server {
	tb.Helper()
	return Default.Start(tb, extraArgs...)
}

// Start is the package's Start for a server of this flavor.
func (f Flavor) Start(tb testing.TB, extraArgs ...string) *Server {
	tb.Helper()
	return f.launch(tb, "", extraArgs)
}

// launch starts a server from a configuration file, which Sentinel needs.
func (f Flavor) launch(tb testing.TB, config string, extraArgs []string) *Server {
	tb.Helper()
	program, err := f.program()
	if err != nil {
		tb.Fatal(err)
	}
	s := &Server{Port: strconv.Itoa(reservePort(tb)), tb: tb, program: program, dir: tb.TempDir()}
	s.Addr = net.JoinHostPort("127.0.0.1", s.Port)
	s.URL = "redis://" + s.Addr
	configPath := filepath.Join(s.dir, "redis.conf")
	if err := os.WriteFile(configPath, []byte(config), 0o600); err != nil {
		tb.Fatal(err)
	}
	s.args = append([]string{configPath, "--bind", "127.0.0.1", "--port", s.Port, "--dir", s.dir, "--save", ""}, extraArgs...)
	s.client = redis.NewClient(&redis.Options{Addr: s.Addr, Protocol: 2, ReadTimeout: startTimeout})
	tb.Cleanup(func() {
		_ = s.client.Close()
		s.Stop()
	})
	s.Restart()
	return s
}

// Client returns a client of this one server, without a password, until the test ends.
func (s *Server) Client() *redis.Client { return s.client }

// Do runs a command that must succeed, and returns the answer as text.
func (s *Server) Do(args ...any) string {
	s.tb.Helper()
	answer, err := s.Client().Do(context.Background(), args...).Result()
	if err != nil {
		s.tb.Fatalf("%v on %s: %v", args, s.Addr, err)
	}
	return fmt.Sprint(answer)
}

// Await repeats a command until its answer contains want.
func (s *Server) Await(want string, args ...any) {
	s.tb.Helper()
	for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		answer := s.Do(args...)
		if strings.Contains(answer, want) {
			return
		}
		if time.Since(start) > startTimeout {
			s.tb.Fatalf("%v on %s: still no %q in %s", args, s.Addr, want, answer)
		}
	}
}

// Freeze stops the process for good. Its connections stay open, and new ones are accepted.
func (s *Server) Freeze() {
	s.tb.Helper()
	if err := s.cmd.Process.Signal(syscall.SIGSTOP); err != nil {
		s.tb.Fatal(err)
	}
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
