package mapping

import (
	"cmp"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/cause"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/resync"
)

// latest returns the object's last known state.
func (c *WorkerChange) latest() *cache.Object { return cmp.Or(c.New, c.Old) }

// event returns what the change does to one of its keys.
func (c *WorkerChange) event(watch string, k Key) queue.Event {
	e := c.effect
	e.Key, e.Priority = k.Key, cmp.Or(e.Priority, k.Priority)
	if c.described.Object == "" && c.Origin != Resynced {
		c.described = queue.Cause{Watch: watch, Event: c.cause(), Object: c.latest().Key(), Version: c.Version}
		cause.Describe(&c.described, c.Old, c.New)
	}
	e.Cause = c.described
	switch c.Origin {
	case Resynced:
		e = resync.Event(k.Key)
	case Listed:
		// Handlers give an initial list a low priority, but this object may well have changed.
		e.Priority = max(e.Priority, 0)
	case Watched:
	}
	if k.Delay > 0 {
		e.Quiet, e.Max, e.Delay, e.Interrupt = 0, 0, k.Delay, false
	}
	return e
}

func (c *WorkerChange) cause() queue.CauseEvent {
	switch {
	case c.New == nil:
		return queue.ByDelete
	case c.Origin != Watched:
		return queue.ByList
	case c.Old == nil:
		return queue.ByCreate
	}
	return queue.ByUpdate
}

// mergeAbove is how many events a task keeps apart, so that each is counted and shows as a cause.
const mergeAbove = queue.BatchSize

// eventList gathers a task's events. Past mergeAbove, it keeps only the last of those that
// differ in nothing but their cause, so it grows with the keys and not with the changes.
type eventList struct {
	events []queue.Event
	// positions maps each event past mergeAbove to its index in events. The map's key leaves out the cause and
	// the length of the delay, because a handler that computes a delay from the current time gives a different
	// one at each call.
	positions map[queue.Event]int
}

func (l *eventList) add(e queue.Event) {
	if len(l.events) < mergeAbove {
		l.events = append(l.events, e)
		return
	}
	id := e
	id.Cause, id.Delay = queue.Cause{}, min(e.Delay, 1)
	if i, ok := l.positions[id]; ok {
		// The store, too, merges two timers into the earlier one.
		e.Delay = min(e.Delay, l.events[i].Delay)
		l.events[i] = e
		return
	}
	if l.positions == nil {
		l.positions = map[queue.Event]int{}
	}
	l.positions[id], l.events = len(l.events), append(l.events, e)
}
