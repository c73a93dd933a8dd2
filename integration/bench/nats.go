package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/reconq/reconq/integration/internal/testenv"
)

// natsPrefetch is how many messages the consumer holds ahead of its handlers. reconq
// holds none, so that no key waits behind a slow one; NATS is faster with them.
const natsPrefetch = 2048

// natsServer builds the version that go.mod names.
var natsServer = sync.OnceValues(func() (string, error) {
	root, err := testenv.Root()
	if err != nil {
		return "", err
	}
	cmd := exec.CommandContext(context.Background(), "go", "tool", "-n", "nats-server")
	cmd.Dir, cmd.Stderr = filepath.Join(root, "integration"), os.Stderr
	path, err := cmd.Output()
	return strings.TrimSpace(string(path)), err
})

// startNATS is a JetStream work queue on a file store, with one replica, a pull
// consumer and acks that nobody waits for. It writes each message to a file, without
// a sync, and does not dedupe.
func startNATS(ctx context.Context, l *lab, concurrency int, handled func()) (system, error) {
	js, err := connectNATS(ctx, l)
	if err != nil {
		return system{}, err
	}
	stream, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: queueName, Retention: jetstream.WorkQueuePolicy, Storage: jetstream.FileStorage})
	if err != nil {
		return system{}, err
	}
	consumer, err := stream.CreateConsumer(ctx, jetstream.ConsumerConfig{Durable: queueName, AckPolicy: jetstream.AckExplicitPolicy, MaxAckPending: -1})
	if err != nil {
		return system{}, err
	}

	ctx, stop := context.WithCancel(ctx)
	l.onClose(stop)
	messages := make(chan jetstream.Msg, natsPrefetch)
	for range concurrency {
		go func() {
			for {
				select {
				case m := <-messages:
					handled()
					// An ack that fails leaves its message in the stream, which settled sees.
					_ = m.Ack()
				case <-ctx.Done():
					return
				}
			}
		}()
	}
	consuming, err := consumer.Consume(func(m jetstream.Msg) { messages <- m }, jetstream.PullMaxMessages(natsPrefetch))
	if err != nil {
		return system{}, err
	}
	l.onClose(consuming.Stop)

	return system{
		// This is faster than Publish, which sets a timer for each call.
		add: func(ctx context.Context, key string) error {
			confirmation, err := js.PublishAsync(queueName, []byte(key))
			if err != nil {
				return err
			}
			select {
			case <-confirmation.Ok():
				return nil
			case err := <-confirmation.Err():
				return err
			case <-ctx.Done():
				return ctx.Err()
			}
		},
		settled: func(ctx context.Context, _ int) error {
			return poll(ctx, 2*time.Millisecond, func(ctx context.Context) error {
				info, err := stream.Info(ctx)
				if err == nil && info.State.Msgs > 0 {
					err = fmt.Errorf("the stream still has %d messages", info.State.Msgs)
				}
				return err
			})
		},
	}, nil
}

func connectNATS(ctx context.Context, l *lab) (jetstream.JetStream, error) {
	path, err := natsServer()
	if err != nil {
		return nil, fmt.Errorf("building nats-server: %w", err)
	}
	addr, err := testenv.FreeAddr()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp(l.dir, "nats-")
	if err != nil {
		return nil, err
	}
	host, port, _ := net.SplitHostPort(addr)
	server, err := l.start(path, "--jetstream", "--store_dir", dir, "--addr", host, "--port", port)
	if err != nil {
		return nil, err
	}
	if _, err := server.WaitForLog(ctx, regexp.MustCompile("Server is ready")); err != nil {
		return nil, err
	}
	conn, err := nats.Connect("nats://" + addr)
	if err != nil {
		return nil, err
	}
	l.onClose(conn.Close)
	return jetstream.New(conn)
}
