package queue

// State is where a key is in its life. The numbers are stored.
type State uint8

// The states of a key.
const (
	Absent State = iota
	Waiting
	Ready
	Leased
	Parked
)

func (s State) String() string {
	return [...]string{"absent", "waiting", "ready", "leased", "parked"}[s]
}

// Reason is what a waiting key waits for. The numbers are stored.
type Reason uint8

// The reasons to wait.
const (
	NoReason Reason = iota
	ForDelay
	ForThrottle
	ForDebounce
	ForBackoff
	ForHold
	ForRequeue
	ForInterval
)

func (r Reason) String() string {
	return [...]string{"", "delay", "throttle", "debounce", "backoff", "hold", "requeue", "interval"}[r]
}

// Record is all that a queue knows about one key. The zero Record is a key that
// it has never heard of.
//
// Three things can lead to a run, and each has its own time. Owed is the run that events have asked for, Next
// is the retry or requeue that an outcome scheduled, and Timer is a delayed event. When Next or Timer is due,
// it is merged into Owed. Starting a run clears Owed and Next, and leaves Timer alone.
type Record struct {
	// Owed is set while the key needs a run that has not started. Once the key is ready, Owed.Due is when it
	// became ready.
	Owed Window
	// Priority is that of the owed run.
	Priority int
	// Fresh says that a Bypass or Reset event asked for the owed run.
	Fresh bool
	// Ready is stored and not derived, so a clock that steps back cannot undo it.
	Ready bool
	// Events counts the events since the last run started.
	Events int
	Cause  Cause
	// Group is that of the next run. It is empty in a queue without groups.
	Group string

	Next  Next
	Timer Timer
	Lease Lease

	Failures    int
	LastError   string
	ParkedUntil Time
	// FailingSince is when the first of the Failures was. It is kept only under GiveUpAfter.
	FailingSince Time

	// NotBefore is the end of the queue's minInterval for this key.
	NotBefore Time
	// ReadLive says that an earlier run may have made writes that it did not report, so a cache may be stale.
	// It applies to the next run, and to every run until KeepUntil. An otherwise idle record is kept until then
	// too.
	ReadLive  bool
	KeepUntil Time
}

// Window is the timing of merged events: they are due at Due, which later events
// can move, but not past Deadline.
type Window struct {
	Due, Deadline Time
	Reason        Reason
}

// Next is the retry or requeue that an outcome scheduled.
type Next struct {
	At       Time
	Reason   Reason
	Priority int
}

// Timer is a delayed event.
type Timer struct {
	At       Time
	Priority int
	Backoff  Backoff
}

// Lease is a worker's hold on a key. A zero Token means that there is none.
type Lease struct {
	Token            uint64
	Holder           string
	Started, Expires Time
	// Group is the one that the run counts against, even if the key has moved since.
	Group string
	// Interruption is not stored with the record. A store's Get fills it in.
	Interruption Interruption
	// Priority, Retry and Events describe the run. If the run is released, they are restored to the key.
	Priority int
	Retry    bool
	Events   int
	// Events that arrive during a run take effect after its outcome. If the run succeeds, Record.Owed gives
	// their timing. If it fails, Wait events are merged into the retry, so only Bypass and Reset events count.
	// Urgent is the timing of those alone, and Reset says that one of them was a Reset.
	Urgent Window
	Reset  bool
}

// State returns the key's state as of the last change to the record.
func (r *Record) State() State {
	switch {
	case r.Lease.Token != 0:
		return Leased
	case r.ParkedUntil != 0:
		return Parked
	case r.Ready:
		return Ready
	case r.Owed.Due != 0 || r.Next.At != 0 || r.Timer.At != 0:
		return Waiting
	}
	return Absent
}

// IsRetry says whether the owed run is a retry: a run of a failing key that no
// Bypass or Reset event asked for.
func (r *Record) IsRetry() bool { return r.Failures > 0 && !r.Fresh }

// Upcoming returns when a waiting key will be ready, why not sooner, and at what
// priority.
func (r *Record) Upcoming() Next {
	run := Next{At: r.Owed.Due, Reason: r.Owed.Reason, Priority: r.Priority}
	if r.Next.At != 0 && (run.At == 0 || r.Next.At < run.At || r.held()) {
		run = r.Next
	}
	timerStartsRun := r.Timer.At != 0 && !r.held() && (r.Timer.Backoff != Wait || !r.failing())
	if timerStartsRun && (run.At == 0 || r.Timer.At < run.At) {
		run = Next{At: r.Timer.At, Reason: ForDelay, Priority: r.Timer.Priority}
	}
	if r.Owed.Due != 0 {
		run.Priority = max(run.Priority, r.Priority)
	}
	if r.NotBefore > run.At {
		run.At, run.Reason = r.NotBefore, ForInterval
	}
	return run
}

// WakeAt returns when the store must next call Advance, or zero for never. An
// absent key that never wakes can be forgotten.
func (r *Record) WakeAt() Time {
	switch r.State() {
	case Leased:
		return r.Lease.Expires
	case Parked:
		return Earliest(r.ParkedUntil, r.Timer.At)
	case Ready:
		// The retry or the timer can raise the key's priority when it is due.
		return Earliest(r.Next.At, r.Timer.At)
	case Waiting:
		return r.Upcoming().At
	default:
		return max(r.NotBefore, r.KeepUntil)
	}
}

// Advance expires the lease, ends parking, fires timers and makes the key ready, if those are due by now. It
// reports whether a lease expired. A store calls it before and after every other change.
func (r *Record) Advance(p *Policy, now Time) (expired bool) {
	if r.Lease.Token != 0 && r.Lease.Expires <= now {
		r.expire(p)
		expired = true
	}
	if r.ParkedUntil != 0 && r.ParkedUntil <= now {
		r.ParkedUntil, r.Failures, r.LastError = 0, 0, ""
	}
	if t := r.Timer; t.At != 0 && t.At <= now {
		r.Timer = Timer{}
		r.arrive(t.At, &Event{Priority: t.Priority, Backoff: t.Backoff})
	}
	if n := r.Next; n.At != 0 && n.At <= now {
		r.Next = Next{}
		r.owe(n.At, n.Priority)
		if n.Reason == ForHold {
			r.Owed.Due = n.At
		}
	}
	if r.NotBefore != 0 && r.NotBefore <= now {
		if r.Owed.Due != 0 {
			r.Owed.Due = max(r.Owed.Due, r.NotBefore)
		}
		r.NotBefore = 0
	}
	if r.Failures == 0 || p.GiveUpAfter == 0 {
		r.FailingSince = 0
	}
	if r.KeepUntil <= now {
		r.KeepUntil = 0
	}
	if due := r.Owed.Due; due != 0 && due <= now && r.Lease.Token == 0 && r.NotBefore == 0 && !r.held() {
		r.Ready, r.Owed = true, Window{Due: due, Deadline: due}
	}
	return expired
}

// owe asks for a run that is due at the given time.
func (r *Record) owe(at Time, priority int) {
	r.raise(priority)
	if !r.Ready {
		r.Owed.add(at, 0, 0)
	}
}

// raise sets the priority of a new owed run, or merges it into the existing one's.
func (r *Record) raise(priority int) {
	if r.Owed.Due == 0 || priority > r.Priority {
		r.Priority = priority
	}
}

func (r *Record) held() bool { return r.Next.Reason == ForHold }

// failing reports whether the key has failures, or is waiting for a retry. The second case covers a key whose
// failure count was reset while its retry is pending.
func (r *Record) failing() bool {
	return r.Failures > 0 || r.Next.Reason == ForBackoff || r.held()
}

// clearOwed forgets the owed run.
func (r *Record) clearOwed() {
	r.Owed, r.Priority, r.Fresh, r.Ready = Window{}, 0, false, false
}
