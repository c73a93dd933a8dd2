// Package resync is the pass over all of a queue's keys, which follows a gap, a change of
// the rules, a period or an administrator's request.
//
// The store keeps where the pass stands, so any broker can continue it. [Schedule] is the
// store's end and [Walker] a broker's. Neither does I/O or reads a clock.
package resync

import (
	"time"

	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/queue"
)

// Spacing is the least time between the start of a resync and one that ResyncSoon requests.
const Spacing = time.Minute

// Progress is where a resync stands: every key up to After has had its event. It is zero if no
// resync is under way.
type Progress struct {
	ID    int64
	After string
}

// Chunk is the next part of a resync.
type Chunk struct {
	Revision int64
	// From is the progress from which the chunk continues.
	From Progress
	// Keys holds at most BatchSize keys, in order. Each gets an Event.
	Keys []string
	// Groups has the groups of those keys for which they are known.
	Groups map[string]string
	More   bool
	// Lookups are the versions of the sources that the keys were read from.
	Lookups []checkpoint.Position
}

// Events returns the chunk's events.
func (c *Chunk) Events() []queue.Event {
	events := make([]queue.Event, len(c.Keys))
	for i, key := range c.Keys {
		events[i] = Event(key)
		events[i].Group, events[i].HasGroup = c.Groups[key]
	}
	return events
}

// Event is what a resync does to a key.
func Event(key string) queue.Event {
	return queue.Event{Key: key, Priority: queue.MinPriority, Backoff: queue.Wait, Cause: queue.Cause{Event: queue.ByResync}}
}

// Schedule is a queue's resyncs as a store keeps them. The Redis scripts repeat it in Lua.
type Schedule struct {
	Cursor Progress
	// period is the time between resyncs, or zero if only requests start them.
	period time.Duration
	// last is when the latest resync started, and next when another is due, or zero for never.
	last, next queue.Time
}

// Latest returns the ID of the latest resync that started, or zero if none has.
func (s *Schedule) Latest() int64 { return int64(s.last) }

// SetPeriod sets the time between resyncs. It can make the next resync earlier, but never later.
func (s *Schedule) SetPeriod(now queue.Time, period time.Duration) {
	if period != s.period {
		s.period = period
		s.schedule(now)
	}
}

func (s *Schedule) schedule(now queue.Time) {
	if s.period > 0 {
		s.next = queue.Earliest(s.next, now.Add(s.period))
	}
}

// Request starts a resync in place of any that is under way, or plans one.
func (s *Schedule) Request(now queue.Time, when checkpoint.ResyncRequest) {
	switch when {
	case checkpoint.ResyncNow:
		s.last = max(now, s.last+1)
		s.Cursor, s.next = Progress{ID: int64(s.last)}, 0
		s.schedule(now)
	case checkpoint.ResyncSoon:
		s.next = queue.Earliest(s.next, max(now, s.last.Add(Spacing)))
	case checkpoint.NoResync:
	}
}

// StartIfDue starts a planned resync whose time has come, unless one is under way.
func (s *Schedule) StartIfDue(now queue.Time) {
	if s.Cursor.ID == 0 && s.next != 0 && s.next <= now {
		s.Request(now, checkpoint.ResyncNow)
	}
}

// Continue judges a chunk, and moves the cursor if it is accepted. lagging says that one of
// its lookups is behind.
func (s *Schedule) Continue(c *Chunk, lagging bool) checkpoint.Verdict {
	switch {
	case s.Cursor.ID == 0 || c.From != s.Cursor:
		return checkpoint.PassMoved
	case lagging:
		return checkpoint.Lagging
	case !c.More:
		s.Cursor = Progress{}
	case len(c.Keys) > 0:
		s.Cursor.After = c.Keys[len(c.Keys)-1]
	}
	return checkpoint.Accepted
}
