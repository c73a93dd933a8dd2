package tail

import (
	"context"
	"strings"
	"sync"

	"github.com/reconq/reconq/broker/internal/queue"
)

const (
	// maxBacklog is about how many bytes may wait for one reader. That holds the
	// events of the largest Enqueue, if its keys are of a usual length.
	maxBacklog = 8 << 20
	// itemBytes is about the size of an item without its text.
	itemBytes = 400
)

// ActivityReader holds one client's backlog of activities. When the backlog is full, the oldest are dropped.
type ActivityReader struct {
	hub   *Subscriptions
	from  *subscription
	wants func(key string) bool
	news  chan struct{}

	mu sync.Mutex
	// lost counts the activities that were lost before the first item of the backlog.
	lost    uint64
	backlog []item
	bytes   int
}

// item is an activity or, without one, a gap in what the store gave.
type item struct {
	activity *queue.Activity
	lost     uint64
}

func (i item) bytes() int {
	a := i.activity
	if a == nil {
		return itemBytes
	}
	return itemBytes + len(a.Key) + len(a.Worker) + len(a.Record.LastError) + len(a.Record.Cause.Object) + len(a.Record.Cause.Paths)
}

func (r *ActivityReader) add(activities []queue.Activity, lost uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if lost > 0 {
		r.push(item{lost: lost})
	}
	for i := range activities {
		if r.wants(activities[i].Key) {
			r.push(item{activity: detach(activities[i])})
		}
	}
	if len(r.backlog) > 0 {
		select {
		case r.news <- struct{}{}:
		default:
		}
	}
}

// detach copies an activity, so that keeping it does not keep all those that came with it.
func detach(a queue.Activity) *queue.Activity {
	r := &a.Record
	for _, text := range []*string{&a.Key, &a.Worker, &r.LastError, &r.Lease.Holder, &r.Cause.Watch, &r.Cause.Object, &r.Cause.Version, &r.Cause.Trace, &r.Cause.Writer, &r.Cause.Overwritten, &r.Cause.Paths} {
		*text = strings.Clone(*text)
	}
	return &a
}

func (r *ActivityReader) push(i item) {
	r.backlog, r.bytes = append(r.backlog, i), r.bytes+i.bytes()
	for r.bytes > maxBacklog {
		r.lost += max(r.pop().lost, 1)
	}
}

func (r *ActivityReader) pop() item {
	first := r.backlog[0]
	r.backlog[0] = item{}
	r.backlog, r.bytes = r.backlog[1:], r.bytes-first.bytes()
	return first
}

// Listening waits until the subscription is active. Every later activity is either delivered or reported as lost.
func (r *ActivityReader) Listening(ctx context.Context) error { return r.wait(ctx, r.from.listening) }

// Next waits for up to queue.BatchSize activities, or for word that some were lost
// just before them. Once the subscription has ended, the backlog still comes first.
func (r *ActivityReader) Next(ctx context.Context) (activities []*queue.Activity, lost uint64, err error) {
	for {
		if activities, lost = r.take(); len(activities) > 0 || lost > 0 {
			return activities, lost, nil
		}
		if err != nil {
			return nil, 0, err
		}
		err = r.wait(ctx, r.news)
	}
}

func (r *ActivityReader) wait(ctx context.Context, signal <-chan struct{}) error {
	select {
	case <-signal:
		return nil
	case <-r.from.life.Done():
		return context.Cause(r.from.life)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (r *ActivityReader) take() (activities []*queue.Activity, lost uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	lost, r.lost = r.lost, 0
	for len(r.backlog) > 0 && r.backlog[0].activity == nil {
		lost += r.pop().lost
	}
	for len(r.backlog) > 0 && r.backlog[0].activity != nil && len(activities) < queue.BatchSize {
		activities = append(activities, r.pop().activity)
	}
	return activities, lost
}

// Close ends the subscription if no other reader has it.
func (r *ActivityReader) Close() { r.hub.leave(r) }
