// Package servertest runs a real broker inside a test's process, to try handlers and
// controllers against. It keeps its queues in memory, and listens on loopback.
package servertest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"github.com/reconq/reconq/broker"
	"github.com/reconq/reconq/server"
)

const startTimeout = time.Minute

// Config says which queues to serve.
type Config struct {
	// Queues names queues that have the default settings, and are fed by Enqueue alone.
	Queues []string
	// Manifests is the YAML of more queues.
	Manifests string
	// Cluster is the API server that those watch, such as envtest's. It is needed only
	// if they watch or require something.
	Cluster *rest.Config
	// Logger gets the broker's log. By default that is dropped.
	Logger *slog.Logger
}

// Server is a running broker.
type Server struct {
	// Addr is the address to give to client.New.
	Addr string

	stop func() error
}

// Start returns once the broker is ready. The caller must close it.
func Start(c Config) (*Server, error) {
	if c.Logger == nil {
		c.Logger = slog.New(slog.DiscardHandler)
	}
	dir, err := os.MkdirTemp("", "reconq-servertest-")
	if err != nil {
		return nil, err
	}
	b, listener, err := prepare(c, dir)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}

	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- server.Run(ctx, b, server.Config{GRPC: listener, Logger: c.Logger}) }()
	s := &Server{Addr: listener.Addr().String(), stop: sync.OnceValue(func() error {
		cancel()
		return errors.Join(<-ended, os.RemoveAll(dir))
	})}
	for deadline := time.Now().Add(startTimeout); ; time.Sleep(time.Millisecond) {
		if err = b.Ready(); err == nil {
			return s, nil
		}
		if len(ended) > 0 || time.Now().After(deadline) {
			return nil, errors.Join(err, s.Close())
		}
	}
}

func prepare(c Config, dir string) (*broker.Broker, net.Listener, error) {
	files := map[string]string{"manifests.yaml": c.Manifests}
	for _, name := range c.Queues {
		files["queues.yaml"] += fmt.Sprintf("---\n{apiVersion: reconq.dev/v1, kind: ReconcileQueue, metadata: {name: %q}}\n", name)
	}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			return nil, nil, err
		}
	}
	config := broker.Config{Manifests: dir, Logger: c.Logger}
	if c.Cluster != nil {
		config.Cluster = func() (*rest.Config, error) { return c.Cluster, nil }
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	b, err := broker.New(config)
	if err != nil {
		return nil, nil, errors.Join(err, listener.Close())
	}
	return b, listener, nil
}

// Close stops the broker, and waits for it. It is safe to call more than once.
func (s *Server) Close() error { return s.stop() }
