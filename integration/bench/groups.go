package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// groupsSpec makes each namespace a group, with a limit that is above any concurrency here.
const groupsSpec = "groups: {maxInFlight: 1000}"

var groups = measure{
	name: "groups",
	setup: func(_ context.Context, l *lab) (trial, error) {
		namespaces := l.scaled(10_000)
		key := func(i int) string { return fmt.Sprintf("team-%04d/app-%05d", i%namespaces, i) }
		rates := inTurns(l, key, []contender{{"grouped", startReconq(groupsSpec), 512}, {"plain", startReconq("{}"), 512}})
		return func(ctx context.Context) (figures, error) {
			got, err := rates(ctx)
			if err != nil {
				return nil, err
			}
			got["idle"], got["held"], err = waitsBesideHeldGroup(ctx, l.bench())
			return got, err
		}, nil
	},
	rows: func(m figures) []row {
		return []row{
			compare("a group's p99 wait beside a held group of 100,000 ready keys", m["held"], "idle", m["idle"], "ms", atMost(2)),
			compare("enqueue to ack in 10,000 groups, concurrency 512", m["grouped512"], "without groups", m["plain512"], "keys/s", atLeast(0.7)),
		}
	},
}

// waitsBesideHeldGroup returns the p99 wait of fresh keys in an empty queue, and then beside a held group.
func waitsBesideHeldGroup(ctx context.Context, l *lab) (idle, held float64, err error) {
	defer l.close()
	_, b, err := l.startQueue(ctx, groupsSpec)
	if err != nil {
		return 0, 0, err
	}
	p := &prober{broker: b, started: make(chan time.Time, 1)}
	l.work(ctx, b.Client, resyncConcurrency, p.handle)
	p99 := func() (float64, error) {
		warmUp, probes := l.scaled(200), l.scaled(2000)
		waits, err := p.probe(ctx, func(n int) bool { return n < warmUp+probes })
		if err != nil {
			return 0, err
		}
		return percentile(waits[warmUp:], 99), nil
	}
	if idle, err = p99(); err != nil {
		return 0, 0, err
	}

	keys := l.scaled(100_000)
	_, err = b.Operator().HoldGroup(ctx, &pb.HoldGroupRequest{Queue: queueName, Group: "held"})
	if err := errors.Join(err, b.fillWith(ctx, keys, func(i int) string { return fmt.Sprintf("held/app-%07d", i) })); err != nil {
		return 0, 0, err
	}
	if held, err = p99(); err != nil {
		return 0, 0, err
	}
	q, err := b.describe(ctx)
	if ready := q.GetKeys().GetReady(); err == nil && ready != uint64(keys) {
		err = fmt.Errorf("%d of the held group's %d keys are still ready", ready, keys)
	}
	return idle, held, err
}
