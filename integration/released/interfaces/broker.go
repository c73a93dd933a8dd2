package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// The queue's delays are so long that no key changes its state unless it is told to.
const (
	queueName     = "jobs"
	queueManifest = `apiVersion: reconq.dev/v1
kind: ReconcileQueue
metadata: {name: jobs}
spec:
  for: {apiVersion: v1, kind: ConfigMap}
  leaseTTL: 1h
  maxInFlight: 1
  retry: {initialDelay: 1h, maxDelay: 1h}
---
apiVersion: reconq.dev/v1
kind: ReconcileQueue
metadata: {name: accounts}
spec:
  shareObjects: true
  groups: {maxInFlight: 1}
`
)

var servingLine = regexp.MustCompile(`grpc=(\S+) http=(\S+) `)

// broker is a tree's reconqd with two queues in memory, and the commands that were started against it.
type broker struct {
	process            child
	reconq             string
	grpcAddr, httpAddr string
	// api is for waiting. Waiting on the CLI's JSON would turn a renamed field into a timeout.
	api      pb.OperatorServiceClient
	cleanups []func()
}

// startBroker returns once the queue's watch is active.
func startBroker(ctx context.Context, built programs, scratch string) (_ *broker, err error) {
	b := &broker{reconq: built.reconq}
	defer func() {
		if err != nil {
			b.stop()
		}
	}()
	config, kubeconfig := filepath.Join(scratch, "queue.yaml"), filepath.Join(scratch, "kubeconfig")
	if err := os.WriteFile(config, []byte(queueManifest), 0o600); err != nil {
		return nil, err
	}
	cluster, err := startCluster(kubeconfig)
	if err != nil {
		return nil, err
	}
	b.cleanups = append(b.cleanups, cluster.Close)
	b.process, err = start(built.reconqd, "--config", config, "--kubeconfig", kubeconfig, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	b.cleanups = append(b.cleanups, b.process.Kill)
	addresses, err := b.process.WaitForLog(ctx, servingLine)
	if err != nil {
		return nil, err
	}
	b.grpcAddr, b.httpAddr = addresses[1], addresses[2]
	conn, err := grpc.NewClient(b.grpcAddr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return nil, err
	}
	b.cleanups = append(b.cleanups, func() { _ = conn.Close() })
	b.api = pb.NewOperatorServiceClient(conn)
	return b, b.waitForQueue(ctx, b.process, "an active watch", func(q *pb.Queue) bool {
		return q.GetStatus().GetState() == pb.QueueState_QUEUE_STATE_ACTIVE &&
			len(q.GetWatches()) == 1 && q.GetWatches()[0].GetState() == pb.WatchState_WATCH_STATE_ACTIVE
	})
}

func (b *broker) stop() {
	for _, cleanup := range slices.Backward(b.cleanups) {
		cleanup()
	}
}

// waitForQueue waits until the queue is as wanted, and gives up if the process that should get it there exits.
func (b *broker) waitForQueue(ctx context.Context, process child, want string, reached func(*pb.Queue) bool) error {
	return process.WaitUntil(ctx, func(ctx context.Context) error {
		response, err := b.api.GetQueue(ctx, &pb.GetQueueRequest{Queue: queueName})
		if err == nil && !reached(response.GetQueue()) {
			return fmt.Errorf("the queue does not have %s: %v", want, response.GetQueue())
		}
		return err
	})
}

// arguments makes reconq call this broker, print JSON, and be patient.
func (b *broker) arguments(command []string) []string {
	return append([]string{"--server", b.grpcAddr, "-o", "json", "--timeout", runTimeout.String()}, command...)
}

// background starts a reconq command that runs until the broker is stopped.
func (b *broker) background(command ...string) (child, error) {
	c, err := start(b.reconq, b.arguments(command)...)
	if err == nil {
		b.cleanups = append(b.cleanups, c.Kill)
	}
	return c, err
}

type httpHead struct {
	status      int
	contentType string
}

func (b *broker) get(ctx context.Context, route string) (head httpHead, body string, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+b.httpAddr+route, nil)
	if err != nil {
		return head, "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return head, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return httpHead{response.StatusCode, response.Header.Get("Content-Type")}, string(text), err
}
