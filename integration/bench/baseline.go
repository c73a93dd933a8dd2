package main

import (
	"context"

	"github.com/reconq/reconq/integration/internal/testenv"
)

// baseline shows whether a queue that uses nothing new has become slower than on an earlier broker.
var baseline = measure{
	name: "baseline",
	setup: func(_ context.Context, l *lab) (trial, error) {
		today := startReconq("{}")
		earlier := func(ctx context.Context, l *lab, concurrency int, handled func()) (system, error) {
			l.reconqd = l.baselineReconqd
			return today(ctx, l, concurrency, handled)
		}
		return inTurns(l, keyOf, []contender{
			{"today", today, 64}, {"earlier", earlier, 64},
			{"today", today, 512}, {"earlier", earlier, 512},
		}), nil
	},
	rows: func(m figures) []row {
		return []row{
			compare("enqueue to ack, concurrency 64", m["today64"], "the baseline", m["earlier64"], "keys/s", atLeast(1)),
			compare("enqueue to ack, concurrency 512", m["today512"], "the baseline", m["earlier512"], "keys/s", atLeast(1)),
		}
	},
}

func (s settings) baselineReconqd(ctx context.Context) (string, error) {
	if s.baseline == "" {
		return testenv.ReleasedReconqd(ctx)
	}
	return s.baseline, nil
}
