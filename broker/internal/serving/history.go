package serving

import (
	"context"

	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/history"
	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/store"
)

// recordedKeys shows each exchange to the history.
type recordedKeys struct {
	store.Keys
	recorder *history.Recorder
}

func (k recordedKeys) Exchange(ctx context.Context, x queue.Exchange) (queue.Exchanged, error) {
	answer, err := k.Keys.Exchange(ctx, x)
	if err == nil {
		k.recorder.Exchanged(&x, &answer)
	}
	return answer, err
}

func (k recordedKeys) ApplyAndExchange(ctx context.Context, b checkpoint.Batch, x queue.Exchange) (checkpoint.Applied, queue.Exchanged, error) {
	applied, answer, err := k.Keys.ApplyAndExchange(ctx, b, x)
	if err == nil {
		k.recorder.Exchanged(&x, &answer)
	}
	return applied, answer, err
}

// HistoryLimits returns those of a spec.
func HistoryLimits(spec manifest.Spec) (l history.Limits) {
	l.MaxSize, l.RunsPerKey = spec.HistoryLimits()
	return l
}

// dispatch runs the dispatcher until ctx ends, and the recorder until it has that one's last outcomes.
func (q *Instance) dispatch(ctx context.Context) {
	recording, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	q.running.Go(func() { q.History.Run(recording) })
	q.Dispatcher.Run(ctx)
}
