package dispatch

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/queue"
)

// intakeCall has events that wait for an exchange: those of an Enqueue, or the cluster's changes.
type intakeCall struct {
	events   []queue.Event
	versions []queue.ReadVersion
	changes  *checkpoint.Batch
	applied  checkpoint.Applied
	// taken receives whether the store has accepted the events.
	taken chan bool
}

// intake has the calls that wait, the oldest first.
type intake struct {
	mu      sync.Mutex
	waiting []*intakeCall
	// stopped says why the dispatcher has stopped, if it has.
	stopped error
}

// Enqueue works like store.Keys.Enqueue. Events that fit into an exchange are sent with the next one. So
// concurrent calls share one call to the store, which also leases the keys to idle workers. Such events are
// stored only while Run is running.
func (d *Dispatcher) Enqueue(ctx context.Context, events []queue.Event, versions []queue.ReadVersion) error {
	if 0 < len(events) && len(events) <= queue.BatchSize && d.carry(ctx, &intakeCall{events: events, versions: versions}) {
		return nil
	}
	if err := cmp.Or(d.intake.whyStopped(), ctx.Err()); err != nil {
		return err
	}
	// A failed exchange may have stored the events, but a spare run is safe.
	return d.Queue.Enqueue(ctx, events, versions)
}

// Carry applies the cluster's changes in an exchange if a worker is waiting for a key, which it then
// gets a round trip sooner. Otherwise, or if that fails, the caller has to apply them.
func (d *Dispatcher) Carry(ctx context.Context, changes *checkpoint.Batch) (applied checkpoint.Applied, carried bool) {
	if len(changes.Events) == 0 || !d.workersIdle.Load() {
		return applied, false
	}
	c := &intakeCall{changes: changes}
	carried = d.carry(ctx, c)
	return c.applied, carried
}

func (d *Dispatcher) carry(ctx context.Context, c *intakeCall) (taken bool) {
	c.taken = make(chan bool, 1)
	d.intake.add(c)
	poke(d.news)
	return d.intake.await(ctx, c)
}

func (in *intake) add(c *intakeCall) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.stopped != nil {
		c.taken <- false
		return
	}
	in.waiting = append(in.waiting, c)
}

// await waits for a call's answer. Once an exchange has taken the events it ignores ctx, so that they are never
// stored after their call has returned.
func (in *intake) await(ctx context.Context, c *intakeCall) (taken bool) {
	select {
	case taken = <-c.taken:
		return taken
	case <-ctx.Done():
	}
	in.mu.Lock()
	if i := slices.Index(in.waiting, c); i >= 0 {
		in.waiting = slices.Delete(in.waiting, i, i+1)
		c.taken <- false
	}
	in.mu.Unlock()
	return <-c.taken
}

// fill moves the oldest calls into a batch, as far as they fit. The cluster's changes share it with no other call.
func (in *intake) fill(b *batch) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, c := range in.waiting {
		if c.changes != nil {
			if len(b.calls) == 0 {
				b.calls, b.changes = append(b.calls, c), c
			}
			break
		}
		if max(len(b.Events)+len(c.events), len(b.EventVersions)+len(c.versions)) > queue.BatchSize {
			break
		}
		if b.calls = append(b.calls, c); b.Events == nil {
			b.Events = slices.Clip(c.events)
		} else {
			b.Events = append(b.Events, c.events...)
		}
		b.EventVersions = append(b.EventVersions, c.versions...)
	}
	in.waiting = slices.Delete(in.waiting, 0, len(b.calls))
}

// dismiss turns away the waiting calls, which then store their events themselves. If stopped is not nil, they
// and all later calls fail with it instead.
func (in *intake) dismiss(stopped error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	answerCalls(in.waiting, false)
	in.waiting, in.stopped = nil, cmp.Or(in.stopped, stopped)
}

func (in *intake) whyStopped() error {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.stopped
}

func answerCalls(calls []*intakeCall, taken bool) {
	for _, c := range calls {
		c.taken <- taken
	}
}

func (in *intake) size() (events int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, c := range in.waiting {
		events += len(c.events)
	}
	return events
}
