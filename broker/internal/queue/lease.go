package queue

import (
	"strings"
	"time"
)

// Result is how a run ended. The numbers are passed to the Redis scripts.
type Result uint8

// The results of a run.
const (
	Ack Result = iota
	Nack
	// Terminal is a nack that parks the key.
	Terminal
	Release
)

// Outcome ends a run.
type Outcome struct {
	Key    string
	Token  uint64
	Result Result
	// After is an Ack's requeue or a Nack's hold. Zero is none.
	After time.Duration
	Error string
	// Priority, if set, is that of the run that follows.
	Priority *int
	// Unversioned says that the run made a write that returned no version.
	Unversioned bool
	// HoldGroup is how long a failed run asks its whole group to wait. Zero is not at all.
	HoldGroup time.Duration
	// Wrote has some of the resourceVersions that the run's writes returned, separated by spaces. Only the
	// history uses it.
	Wrote string

	// Excused and SitOut are set by Group.Settle. An excused Nack counts no failure,
	// and SitOut is added to its backoff.
	Excused bool
	SitOut  time.Duration
}

// ExpiredError is the last error of a key whose lease ran out, before the name of
// its holder.
const ExpiredError = "lease expired: no outcome or renewal from "

// Term is the time that a lease has left. The zero Term is no lease.
type Term struct {
	TTL time.Duration
	// Last says that the lease ends at the queue's runTimeout.
	Last bool
}

// Delivery is a lease as its holder sees it.
type Delivery struct {
	Key      string
	Token    uint64
	Term     Term
	Attempt  int
	Priority int
	Cause    Cause
	Group    string
	Events   int
	ReadLive bool
	// AfterExpiry says that the key's last failure was an expired lease.
	AfterExpiry bool
	// Waited is how long the key was ready. The store sets it, because Start clears the time when it became
	// ready.
	Waited time.Duration
}

// Start leases a ready key.
func (r *Record) Start(p *Policy, now Time, token uint64, holder string) Term {
	r.Lease = Lease{Token: token, Holder: holder, Started: now, Group: r.Group, Priority: r.Priority, Retry: r.IsRetry(), Events: r.Events}
	r.clearOwed()
	r.Next, r.Events = Next{}, 0
	if p.MinInterval > 0 {
		r.NotBefore = now.Add(p.MinInterval)
	}
	return r.Renew(p, now, token)
}

// Delivery describes the lease that Start just made.
func (r *Record) Delivery(key string, term Term) Delivery {
	return Delivery{
		Key: key, Token: r.Lease.Token, Term: term, Attempt: r.Failures + 1,
		Priority: r.Lease.Priority, Cause: r.Cause, Group: r.Lease.Group, Events: r.Lease.Events, ReadLive: r.ReadLive,
		AfterExpiry: strings.HasPrefix(r.LastError, ExpiredError),
	}
}

// Renew extends a lease. It returns the zero Term for a stale token.
func (r *Record) Renew(p *Policy, now Time, token uint64) Term {
	if !r.Holds(token) {
		return Term{}
	}
	expires, last := now.Add(p.LeaseTTL), false
	if end := r.Lease.Started.Add(p.RunTimeout); p.RunTimeout > 0 && end <= expires {
		expires, last = end, true
	}
	// The holder counts on the term that it was last given, so a policy that
	// changed since must not shorten it.
	r.Lease.Expires = max(r.Lease.Expires, expires)
	return Term{TTL: r.Lease.Expires.Sub(now), Last: last}
}

// Settle applies an outcome. It reports false, and does nothing, for a stale token.
func (r *Record) Settle(p *Policy, now Time, o *Outcome) bool {
	if !r.Holds(o.Token) {
		return false
	}
	run := r.Lease
	r.Lease = Lease{}
	r.ReadLive = o.Unversioned || (r.ReadLive && (o.Result == Release || r.KeepUntil != 0))
	if o.Unversioned {
		r.KeepUntil = now.Add(p.LeaseTTL)
	}
	priority := run.Priority
	if o.Priority != nil {
		priority = *o.Priority
	} else if o.Result == Ack {
		priority = 0
	}
	after := Time(o.After.Microseconds())

	switch o.Result {
	case Ack:
		r.Failures, r.LastError = 0, ""
		if after > 0 {
			r.Next = Next{now + jitter(after, p.RequeueJitterPercent, run.Token), ForRequeue, priority}
		}
	case Release:
		r.owe(now, priority)
		r.Fresh = r.Fresh || !run.Retry
		r.Events += run.Events
	default:
		if r.LastError = o.Error; !o.Excused {
			r.countFailure(now)
		}
		switch {
		case o.Result == Terminal || !o.Excused && r.givesUp(p, now):
			r.ParkedUntil = now.Add(p.ParkedTTL)
		case after > 0:
			r.Next = Next{now + after, ForHold, priority}
		default:
			r.Next = Next{now.Add(o.SitOut) + p.backoff(max(r.Failures, 1), run.Token), ForBackoff, priority}
		}
		r.afterFailure(&run)
	}
	if run.Reset {
		r.Failures = 0
	}
	return true
}

// expire ends a lease that ran out. The key backs off as after a nack, so that a key which crashes its workers
// cannot keep crashing all of them. An expiry never parks the key, because the fault may be the worker's.
func (r *Record) expire(p *Policy) {
	run := r.Lease
	r.Lease = Lease{}
	r.countFailure(run.Expires)
	r.LastError, r.ReadLive = ExpiredError+run.Holder, true
	r.KeepUntil = run.Expires.Add(p.LeaseTTL)
	r.Next = Next{run.Expires + p.backoff(r.Failures, run.Token), ForBackoff, run.Priority}
	r.afterFailure(&run)
	if run.Reset {
		r.Failures = 0
	}
}

func (r *Record) countFailure(at Time) {
	if r.Failures++; r.Failures == 1 || r.FailingSince == 0 {
		r.FailingSince = at
	}
}

// givesUp says whether the key has reached each of MaxAttempts and GiveUpAfter that is set.
func (r *Record) givesUp(p *Policy, now Time) bool {
	return (p.MaxAttempts > 0 || p.GiveUpAfter > 0) && r.Failures >= p.MaxAttempts &&
		(p.GiveUpAfter == 0 || r.FailingSince.Add(p.GiveUpAfter) <= now)
}

// afterFailure applies the events that came during a failed run.
func (r *Record) afterFailure(run *Lease) {
	switch {
	case run.Urgent.Due != 0:
		r.Owed, r.ParkedUntil = run.Urgent, 0
	case r.ParkedUntil != 0:
		r.clearOwed()
		r.Events = 0
	case r.Owed.Due != 0:
		r.Next.Priority = max(r.Next.Priority, r.Priority)
		r.clearOwed()
	}
}

// Holds says whether a token is that of the key's lease.
func (r *Record) Holds(token uint64) bool { return token != 0 && token == r.Lease.Token }
