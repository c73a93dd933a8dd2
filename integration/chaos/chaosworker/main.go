// Command chaosworker is a chaos run's worker. Most of its runs are quick, some
// fail, and a few outlast a lease. As each starts and ends, it appends a
// history.Run in JSON to a file.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"log"
	"math/rand/v2"
	"os"
	"time"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig/history"
)

var (
	server = flag.String("server", "", "the brokers' addresses, separated by commas")
	queue  = flag.String("queue", "", "the queue to work on")
	name   = flag.String("name", "", "the worker's name")
	runs   = flag.String("runs", "", "the file to append runs to")
)

func main() {
	flag.Parse()
	log.SetFlags(log.Ltime | log.Lmicroseconds)
	log.Fatal(work())
}

func work() error {
	file, err := os.OpenFile(*runs, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	report := func(run history.Run) {
		// This is one write, so a kill loses no run that has started.
		if err := json.NewEncoder(file).Encode(run); err != nil {
			log.Fatal(err)
		}
	}
	c, err := client.New(*server)
	if err != nil {
		return err
	}
	defer c.Close()
	return c.Work(context.Background(), *queue, history.Record(*name, handle, report), client.WorkerName(*name), client.Concurrency(4))
}

func handle(ctx context.Context, _ client.Delivery) (client.Result, error) {
	length := rand.N(60 * time.Millisecond)
	switch roll := rand.IntN(100); {
	case roll < 3:
		length = time.Second + rand.N(5*time.Second)
	case roll < 13:
		length = rand.N(time.Second)
	}
	select {
	case <-time.After(length):
	case <-ctx.Done():
		return client.Result{}, context.Cause(ctx)
	}
	switch roll := rand.IntN(100); {
	case roll < 2:
		return client.Result{}, client.RetryAfter(errors.New("asked to wait"), 500*time.Millisecond)
	case roll < 10:
		return client.Result{}, errors.New("failed by chance")
	}
	return client.Result{}, nil
}
