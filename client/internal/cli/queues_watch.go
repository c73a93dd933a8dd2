package cli

import (
	"context"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

const watchInterval = time.Second

// watchQueues prints the queues, and then each change. Like tail, it waits out an outage only if it has
// reached a broker before.
func (a *app) watchQueues(ctx context.Context) error {
	rows := newQueueRows()
	var last *reconqv1.ListQueuesResponse
	for away := false; ; {
		resp, err := call(ctx, a, a.operator.ListQueues, &reconqv1.ListQueuesRequest{})
		switch {
		case err == nil:
			if away {
				_ = say(a.stderr, "Reconnected.")
			}
			if err := a.printChanges(rows, last, resp); err != nil {
				return err
			}
			last = resp
		case last == nil || !isOutage(err):
			return err
		case !away:
			_ = say(a.stderr, "Lost the broker; reconnecting.")
			a.explainOutage(err)
		}
		away = err != nil
		if err := sleep(ctx, watchInterval); err != nil {
			return err
		}
	}
}

func (a *app) printChanges(rows *queueRows, last, resp *reconqv1.ListQueuesResponse) error {
	if last != nil && proto.Equal(withoutAges(last), withoutAges(resp)) {
		return nil
	}
	if resp.GetManifestError() != last.GetManifestError() {
		if err := a.warnOfManifests(resp.GetManifestError()); err != nil {
			return err
		}
	}
	if err := a.warnOfUnreadable(last, resp); err != nil {
		return err
	}
	return a.printNext(resp, func() error {
		if last == nil && len(resp.GetQueues()) == 0 {
			return say(a.stderr, noQueues)
		}
		return rows.update(resp.GetQueues()).flush(a.stdout)
	})
}

// withoutAges leaves out what changes when nothing happens.
func withoutAges(resp *reconqv1.ListQueuesResponse) *reconqv1.ListQueuesResponse {
	resp = proto.CloneOf(resp)
	for _, q := range resp.GetQueues() {
		q.OldestReadyAge = nil
		for _, w := range q.GetDeclaredWatches() {
			// All that counts is whether the lag is one that the list points out.
			w.Lag = durationpb.New(min(w.GetLag().AsDuration(), notableLag).Truncate(notableLag))
		}
	}
	return resp
}

// queueRows remembers the latest row of each queue.
type queueRows struct {
	table *table
	shown map[string][]any
}

func newQueueRows() *queueRows {
	t := newTable(queueHeader...)
	t.reserve(0, len("pending"), 7, 0, 0, 7) // the states, and counts into the millions
	return &queueRows{table: t}
}

// update adds a row for each queue that has changed, or is gone.
func (r *queueRows) update(queues []*reconqv1.Queue) *table {
	now := map[string][]any{}
	for _, q := range queues {
		name := q.GetName()
		if now[name] = queueRow(q, ""); !slices.Equal(now[name], r.shown[name]) {
			r.table.add(queueRow(q, oldestReady(q))...)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.shown)) {
		if now[name] == nil {
			r.table.add(name, "gone")
		}
	}
	r.shown = now
	return r.table
}
