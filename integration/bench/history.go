package main

import (
	"context"
	"errors"

	pb "github.com/reconq/reconq/proto/reconq/v1"
)

var history = measure{
	name: "history",
	setup: func(_ context.Context, l *lab) (trial, error) {
		const off = "history: {maxSize: 0}"
		rates := inTurns(l, keyOf, []contender{
			{"on", startReconq("{}"), 64}, {"off", startReconq(off), 64},
			{"on", startReconq("{}"), 512}, {"off", startReconq(off), 512},
		})
		return func(ctx context.Context) (figures, error) {
			got, err := rates(ctx)
			if err != nil {
				return nil, err
			}
			got["used"], got["allowed"], err = sizeOfFullHistory(ctx, l.bench())
			return got, err
		}, nil
	},
	rows: func(m figures) []row {
		return []row{
			compare("enqueue to ack with history, concurrency 64", m["on64"], "without", m["off64"], "keys/s", atLeast(0.95)),
			compare("enqueue to ack with history, concurrency 512", m["on512"], "without", m["off512"], "keys/s", atLeast(0.95)),
			compare("Redis memory of a full history", m["used"], "its maxSize", m["allowed"], "MiB", atMost(1)),
		}
	},
}

// sizeOfFullHistory runs keys until the first one's history has had to go. It returns what Redis
// then says that the history takes, and what it may take, in MiB.
func sizeOfFullHistory(ctx context.Context, l *lab) (used, allowed float64, err error) {
	defer l.close()
	spec := "{}"
	if l.scaled(100) < 100 {
		spec = "history: {maxSize: 64Ki}"
	}
	s, b, err := l.startQueue(ctx, spec)
	if err != nil {
		return 0, 0, err
	}
	l.work(ctx, b.Client, 64, noOp(func() {}))
	var status *pb.HistoryStatus
	// A broker stores this many keys' runs at a time.
	const step = 128
	for keys := 0; status.GetKeys() == uint64(keys); keys += step {
		if err := b.fillWith(ctx, step, func(i int) string { return keyOf(keys + i) }); err != nil {
			return 0, 0, err
		}
		var failure error
		err := b.waitFor(ctx, func(*pb.Queue) bool {
			var last *pb.GetKeyHistoryResponse
			last, failure = b.Operator().GetKeyHistory(ctx, &pb.GetKeyHistoryRequest{Queue: queueName, Key: keyOf(keys + step - 1)})
			status = last.GetHistory()
			return failure != nil || len(last.GetRuns()) > 0
		})
		if err := errors.Join(err, failure); err != nil {
			return 0, 0, err
		}
	}
	names, err := s.Keys(ctx, "*:history*").Result()
	for _, name := range names {
		bytes, failure := s.MemoryUsage(ctx, name, 0).Result()
		used, err = used+float64(bytes), errors.Join(err, failure)
	}
	return used / (1 << 20), float64(status.GetMaxSize()) / (1 << 20), err
}
