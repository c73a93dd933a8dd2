// Command testworker is a worker for tests to kill, freeze or stop. As each run
// starts and ends, it prints "run " and a history.Run in JSON on standard output.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig/history"
)

var (
	server      = flag.String("server", "", "the brokers' addresses, separated by commas (required)")
	queue       = flag.String("queue", "", "the queue to work on (required)")
	name        = flag.String("name", "testworker", "the worker's name")
	concurrency = flag.Int("concurrency", 1, "how many keys run at once")
	runTime     = flag.Duration("run-time", 0, "how long each run lasts, unless it is cancelled")
	alwaysAck   = flag.Bool("always-ack", false, "ack a run even if it was cancelled")
	grace       = flag.Duration("shutdown-grace", 25*time.Second, "how long runs may go on after SIGTERM")
)

func main() {
	flag.Parse()
	if *server == "" || *queue == "" {
		log.Fatal("--server and --queue are required")
	}
	if err := work(); err != nil {
		log.Fatal(err)
	}
}

func work() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	c, err := client.New(*server)
	if err != nil {
		return err
	}
	defer c.Close()
	return c.Work(ctx, *queue, history.Record(*name, handle, report),
		client.WorkerName(*name), client.Concurrency(*concurrency), client.ShutdownGrace(*grace))
}

func handle(ctx context.Context, _ client.Delivery) (client.Result, error) {
	select {
	case <-time.After(*runTime):
	case <-ctx.Done():
		if !*alwaysAck {
			return client.Result{}, context.Cause(ctx)
		}
	}
	return client.Result{}, nil
}

// report writes a line at once, so that a kill loses none.
func report(run history.Run) {
	text, err := json.Marshal(run)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("run %s\n", text)
}
