package main

import (
	"context"
	"fmt"
	"time"
)

// latency times an idle system from just before an API write is sent to the start of
// its handler. Each system is stopped before the other starts.
var latency = measure{
	name: "latency",
	setup: func(ctx context.Context, l *lab) (trial, error) {
		objects := l.scaled(100)
		c, err := l.clusterOfConfigMaps(ctx, objects)
		if err != nil {
			return nil, err
		}
		systems := map[string]func(context.Context, *lab) (*observed, error){
			"reconq": func(ctx context.Context, l *lab) (*observed, error) {
				_, worker, err := l.startWatching(ctx, c, objects, configMapSpec, 1)
				return worker, err
			},
			"peer": func(ctx context.Context, l *lab) (*observed, error) { return l.startPeer(ctx, c, objects) },
		}
		order := [2]string{"reconq", "peer"}
		return func(ctx context.Context) (figures, error) {
			// They take turns to go first, should the API server speed up or slow down.
			order[0], order[1] = order[1], order[0]
			got := figures{}
			for _, name := range order {
				waits, err := timeWrites(ctx, l.bench(), c, objects, systems[name])
				if err != nil {
					return nil, fmt.Errorf("%s: %w", name, err)
				}
				got[name+"P50"], got[name+"P99"] = percentile(waits, 50), percentile(waits, 99)
			}
			return got, nil
		}, nil
	},
	rows: func(m figures) []row {
		return []row{
			compare("API write to handler start, p50", m["reconqP50"], peerName, m["peerP50"], "ms", atMost(1.4)),
			compare("API write to handler start, p99", m["reconqP99"], peerName, m["peerP99"], "ms", atMost(1.4)),
		}
	},
}

// timeWrites starts a system, edits one object at a time, and returns the milliseconds
// from each edit to its run.
func timeWrites(ctx context.Context, l *lab, c *kubeCluster, objects int, start func(context.Context, *lab) (*observed, error)) ([]float64, error) {
	defer l.close()
	o, err := start(ctx, l)
	if err != nil {
		return nil, err
	}
	if err := o.awaitKeys(ctx, objects); err != nil {
		return nil, err
	}
	warmUp, writes, before := l.scaled(100), l.scaled(1000), len(o.all())
	var waits []float64
	for i := range warmUp + writes {
		// The pause lets the last run be acked, so that each write finds the system idle.
		time.Sleep(5 * time.Millisecond)
		key, write := c.edit(ctx, i%objects)
		wait, err := o.timeToRun(ctx, key, write)
		if err != nil {
			return nil, err
		}
		waits = append(waits, milliseconds(wait))
	}
	// A spare run could have been taken for that of a write.
	if runs := len(o.all()) - before; runs != len(waits) {
		return nil, fmt.Errorf("%d writes gave %d runs", len(waits), runs)
	}
	return waits[warmUp:], nil
}
