package queue

import "time"

// Backoff says what an event does to a failing key. The numbers are stored, and
// rise with the strength of the effect.
type Backoff int8

// The backoff modes.
const (
	// Wait respects the backoff: the event is merged into the key's retry, and a parked key stays parked.
	Wait Backoff = iota - 1
	// Bypass runs the key in spite of its backoff.
	Bypass
	// Reset is Bypass, and zeroes the failure count.
	Reset
)

// Event asks for a run of a key.
type Event struct {
	Key string
	// The key runs once its events have paused for Quiet, and at the latest Max
	// after the first. Both zero is "now", and equal values are a throttle.
	Quiet, Max time.Duration
	// Delay, when above zero, sets the key's timer instead.
	Delay    time.Duration
	Priority int
	Backoff  Backoff
	// Interrupt asks the key's run to stop, if it has one.
	Interrupt bool
	// Group becomes the key's group, if HasGroup is set.
	HasGroup bool
	Group    string
	Cause    Cause
	// Traceparent names the span of whoever enqueued the event. It is not stored.
	Traceparent string
}

// Cause describes an event for people.
type Cause struct {
	Watch string
	Event CauseEvent
	// Object is the key of the object that changed, and Version its resourceVersion.
	Object, Version string
	// Writer made the change, and took fields over from Overwritten. Each is empty if it is not known.
	Writer, Overwritten string
	// Paths has the first few fields that changed, one on each line.
	Paths string
	// Trace is set if the event was sampled. Only package telemetry reads it.
	Trace string
}

// CauseEvent is what happened. The numbers are stored.
type CauseEvent uint8

// The things that can happen.
const (
	ByEnqueue CauseEvent = iota
	ByCreate
	ByUpdate
	ByDelete
	ByList
	ByResync
	ByRetry
)

func (e CauseEvent) String() string {
	names := [...]string{"Enqueue", "Create", "Update", "Delete", "List", "Resync", "Retry"}
	if int(e) >= len(names) {
		return "Unknown"
	}
	return names[e]
}

// Accept applies an event, and reports whether it was merged into a run or a timer that was already scheduled.
func (r *Record) Accept(now Time, e *Event) (merged bool) {
	if e.HasGroup {
		r.Group = e.Group
	}
	if e.Delay.Microseconds() > 0 {
		r.Cause = e.Cause
		t := Timer{At: now.Add(e.Delay), Priority: e.Priority, Backoff: e.Backoff}
		merged = r.Timer.At != 0
		if merged {
			t = Timer{min(t.At, r.Timer.At), max(t.Priority, r.Timer.Priority), max(t.Backoff, r.Timer.Backoff)}
		}
		r.Timer = t
		return merged
	}
	if r.ParkedUntil != 0 && e.Backoff == Wait {
		return false
	}
	r.Cause = e.Cause
	return r.arrive(now, e)
}

// arrive applies an event that has no delay, or whose delay is over.
func (r *Record) arrive(at Time, e *Event) (merged bool) {
	if r.ParkedUntil != 0 && e.Backoff == Wait {
		return false
	}
	r.Events++
	leased := r.Lease.Token != 0
	if e.Backoff == Wait && !leased && r.failing() {
		r.join(e.Priority)
		return true
	}

	merged = r.Owed.Due != 0
	quiet, limit := Time(e.Quiet.Microseconds()), Time(e.Max.Microseconds())
	r.raise(e.Priority)
	if !r.Ready {
		r.Owed.add(at, quiet, limit)
	}
	if e.Backoff == Wait {
		return merged
	}
	r.Fresh = true
	if leased {
		r.Lease.Urgent.add(at, quiet, limit)
		r.Lease.Reset = r.Lease.Reset || e.Backoff == Reset
		return merged
	}
	r.ParkedUntil = 0
	if e.Backoff == Reset {
		r.Failures = 0
	}
	return merged
}

// join merges a Wait event into the run that is already scheduled for a failing key. This can only raise that
// run's priority.
func (r *Record) join(priority int) {
	if r.Next.At != 0 {
		r.Next.Priority = max(r.Next.Priority, priority)
	}
	if r.Owed.Due != 0 {
		r.raise(priority)
	}
}

// add merges an event into the window. A window that is due stays due.
func (w *Window) add(at, quiet, limit Time) {
	if w.Due != 0 && w.Due <= at {
		return
	}
	if w.Due == 0 || at+limit < w.Deadline {
		w.Deadline, w.Reason = at+limit, ForThrottle
	}
	w.Due = min(w.Deadline, at+quiet)
	if quiet < limit && at+quiet <= w.Deadline {
		w.Reason = ForDebounce
	}
}

// Retry is an administrator's request to run a key now, even if it is held.
func (r *Record) Retry(now Time) {
	if r.State() == Absent {
		return
	}
	if r.held() {
		r.Next.At = now
	}
	r.Accept(now, &Event{Cause: Cause{Event: ByRetry}})
}

// Drop is an administrator's request to forget a key. It does not end a current lease, or the key's wait for
// the queue's minInterval.
func (r *Record) Drop() {
	r.Lease.Urgent, r.Lease.Reset = Window{}, false
	*r = Record{Lease: r.Lease, Cause: r.Cause, Group: r.Group, NotBefore: r.NotBefore, ReadLive: r.ReadLive, KeepUntil: r.KeepUntil}
}
