package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/reconq/reconq/client"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	freshPrefix = "fresh/"
	// freshPause separates the fresh keys, which come one at a time.
	freshPause = 2 * time.Millisecond
	// A resync's runs take this long each, on so many handlers. Were they to take no
	// time, the measure would be of a machine that has no core to spare.
	resyncRun         = time.Millisecond
	resyncConcurrency = 16
)

var freshKey = measure{
	name: "fresh-key",
	setup: func(ctx context.Context, l *lab) (trial, error) {
		keys := l.scaled(100_000)
		cluster, err := l.clusterOfConfigMaps(ctx, keys)
		if err != nil {
			return nil, err
		}
		_, b, err := l.startQueue(ctx, configMapSpec+"\nretry: {initialDelay: 1h, maxDelay: 1h}", "--kubeconfig", cluster.kubeconfig)
		if err != nil {
			return nil, err
		}
		if err := b.waitForObjects(ctx, keys); err != nil {
			return nil, err
		}
		p := &prober{broker: b, started: make(chan time.Time, 1)}
		l.work(ctx, b.Client, resyncConcurrency, p.handle)
		return func(ctx context.Context) (figures, error) { return p.trial(ctx, keys, l.scaled(1000)) }, nil
	},
	rows: func(m figures) []row {
		return []row{compare("a fresh key's p99 wait beside 100,000 in backoff and a 100,000-key resync", m["busy"], "idle", m["idle"], "ms", atMost(5))}
	},
}

// prober times fresh keys, from Enqueue to the start of their handler.
type prober struct {
	*broker
	started chan time.Time
	sent    int
}

func (p *prober) handle(_ context.Context, d client.Delivery) (client.Result, error) {
	switch {
	case strings.HasPrefix(d.Key, freshPrefix):
		p.started <- time.Now()
	case d.Cause.Event == "Enqueue":
		return client.Result{}, errors.New("this key always fails")
	default:
		time.Sleep(resyncRun)
	}
	return client.Result{}, nil
}

func (p *prober) trial(ctx context.Context, keys, idleProbes int) (figures, error) {
	// quiet waits until nothing is left but so many keys in backoff.
	quiet := func(waiting int) error {
		return p.waitFor(ctx, func(q *pb.Queue) bool {
			k := q.GetKeys()
			return !q.GetResyncing() && k.GetReady()+k.GetLeased() == 0 && k.GetWaiting() == uint64(waiting)
		})
	}
	if err := errors.Join(drain(p.Operator().PurgeQueue(ctx, &pb.PurgeQueueRequest{Queue: queueName})), quiet(0)); err != nil {
		return nil, err
	}
	idle, err := p.probe(ctx, func(n int) bool { return n < idleProbes })
	if err := errors.Join(err, p.fill(ctx, keys), quiet(keys)); err != nil {
		return nil, err
	}

	// The probes last from the request for the resync until its last run.
	if err := drain(p.Operator().ResyncQueue(ctx, &pb.ResyncQueueRequest{Queue: queueName})); err != nil {
		return nil, err
	}
	resynced := make(chan error, 1)
	go func() {
		resynced <- poll(ctx, 100*time.Millisecond, func(ctx context.Context) error {
			q, err := p.describe(ctx)
			if err == nil && (q.GetResyncing() || q.GetKeys().GetReady() > 1) {
				err = errors.New("the resync goes on")
			}
			return err
		})
	}()
	busy, err := p.probe(ctx, func(n int) bool { return n == 0 || len(resynced) == 0 })
	if err := errors.Join(err, <-resynced, quiet(keys)); err != nil {
		return nil, err
	}
	return figures{"idle": percentile(idle, 99), "busy": percentile(busy, 99), "busyP50": percentile(busy, 50), "busyProbes": float64(len(busy))}, nil
}

func (p *prober) probe(ctx context.Context, more func(done int) bool) (waits []float64, err error) {
	for more(len(waits)) {
		p.sent++
		sent := time.Now()
		if err := p.Enqueue(ctx, queueName, client.Event{Key: fmt.Sprint(freshPrefix, p.sent)}); err != nil {
			return nil, err
		}
		select {
		case started := <-p.started:
			waits = append(waits, milliseconds(started.Sub(sent)))
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(patience):
			return nil, errors.New("a fresh key never ran")
		}
		time.Sleep(freshPause)
	}
	return waits, nil
}
