package testenv

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Redis is a redis-server.
type Redis struct {
	// Addr is the server's host:port. It stays the same across restarts.
	Addr string
	// URL is Addr as a redis:// URL.
	URL string
	// Dir is the server's working folder, which holds its snapshots.
	Dir string

	command Command

	mu      sync.Mutex
	process *Process
	stopped bool
}

// StartRedis returns once the server answers. It keeps nothing on disk unless
// extraArgs, which override the defaults, say so: "--appendonly", "yes",
// "--appendfsync", "always". With no Redis 7.0 or later, the error wraps ErrNotInstalled.
func StartRedis(ctx context.Context, extraArgs ...string) (*Redis, error) {
	program, err := findRedis(ctx)
	if err != nil {
		return nil, err
	}
	port, err := FreePort()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "reconq-redis-")
	if err != nil {
		return nil, err
	}
	args := []string{"--bind", "127.0.0.1", "--port", strconv.Itoa(port), "--dir", dir, "--save", ""}
	r := &Redis{
		Addr:    loopbackAddr(port),
		URL:     "redis://" + loopbackAddr(port),
		Dir:     dir,
		command: Command{Path: program, Args: append(args, extraArgs...)},
	}
	if err := r.Restart(ctx); err != nil {
		return nil, errors.Join(err, r.Stop())
	}
	return r, nil
}

var oldRedis = regexp.MustCompile(` v=[0-6]\.`)

func findRedis(ctx context.Context) (string, error) {
	program, err := FindTool("redis-server")
	if err != nil {
		return "", err
	}
	version, err := exec.CommandContext(ctx, program, "--version").Output()
	if err != nil {
		return "", fmt.Errorf("%s --version: %w", program, err)
	}
	if oldRedis.Match(version) {
		return "", fmt.Errorf("%s is older than Redis 7.0: %w", program, ErrNotInstalled)
	}
	return program, nil
}

// Process returns the server's latest process, to freeze it or read its log.
func (r *Redis) Process() *Process {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.process
}

// Kill ends the server, as a crash would. Restart brings it back.
func (r *Redis) Kill() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.kill()
}

func (r *Redis) kill() {
	if r.process != nil {
		r.process.Kill()
	}
}

// Restart kills the server if it is running, starts it on the same address and
// folder, and returns once it answers. Only what it had written to disk comes back.
func (r *Redis) Restart(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stopped {
		return errors.New("restart Redis: it was stopped")
	}
	r.kill()
	process, err := StartProcess(r.command)
	if err != nil {
		return err
	}
	r.process = process
	return process.WaitUntil(ctx, r.ping)
}

// Stop ends the server and removes its files. It can be repeated.
func (r *Redis) Stop() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopped = true
	r.kill()
	return os.RemoveAll(r.Dir)
}

// ping returns nil if the server takes commands. A demand for a password counts.
func (r *Redis) ping(ctx context.Context) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", r.Addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(time.Second)); err != nil {
		return err
	}
	if _, err := io.WriteString(conn, "PING\r\n"); err != nil {
		return err
	}
	reply, err := bufio.NewReader(conn).ReadString('\n')
	if strings.HasPrefix(reply, "-LOADING") {
		return errors.New("still loading its data")
	}
	return err
}
