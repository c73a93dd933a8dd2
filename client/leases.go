package client

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

// instant is a reading of a worker's monotonic clock: the time since it started.
// It is also the stamp of a request.
type instant = time.Duration

const never instant = math.MaxInt64

// A run is cancelled a margin before its lease ends, so that it has stopped by the time another worker can
// get the key. The margin is a tenth of the time left on the lease, within these bounds.
const (
	minMargin = 50 * time.Millisecond
	maxMargin = 2 * time.Second
)

// leasedRun is one delivery, from its arrival until it has an outcome.
type leasedRun struct {
	Delivery
	ctx    context.Context
	cancel context.CancelCauseFunc
	// cancelled is true if an administrator has cancelled the run, even if ctx had already ended.
	cancelled atomic.Bool
	// outcome starts as a release, and is replaced when the handler returns. Only the runner may use it
	// between start and collect.
	outcome reconqv1.Outcome
	writes  writes
	// traceparent is empty unless the run is traced, and span is set once it starts.
	traceparent string
	span        trace.Span

	// The rest belongs to the worker's loop.
	end     instant // the lease holds at least until then
	margin  time.Duration
	last    bool       // no renewal will move the end
	refused bool       // the lease is known to be gone
	next    *leasedRun // a later delivery of the key, which waits for this one
}

func (r *leasedRun) deadline() instant { return r.end - r.margin }

// cause says why the run was asked to stop, or is nil. A context keeps only its first cause, but an
// administrator's cancellation decides the outcome even if it came second.
func (r *leasedRun) cause() error {
	if r.cancelled.Load() {
		return ErrCancelled
	}
	return context.Cause(r.ctx)
}

// leases tracks what a worker holds, and the outcomes that no broker has
// confirmed. It knows nothing of streams, and only the worker's loop uses it.
type leases struct {
	base  context.Context // the parent of each run's context
	start func(*leasedRun)

	held    map[uint64]*leasedRun
	running map[string]*leasedRun
	// No run reaches its deadline before nextExpiry, and renewBy is when the next renewal is due. Both may
	// be too early, so they need not be recomputed when a run ends.
	nextExpiry, renewBy instant

	unconfirmed map[uint64]*reconqv1.Outcome
	unsent      []*reconqv1.Outcome
}

func newLeases(base context.Context, start func(*leasedRun)) *leases {
	return &leases{
		base: base, start: start, nextExpiry: never, renewBy: never,
		held: map[uint64]*leasedRun{}, running: map[string]*leasedRun{}, unconfirmed: map[uint64]*reconqv1.Outcome{},
	}
}

// admit starts a run for a delivery. If an older run of the key is still going, the delivery waits for it.
// If the lease has too little time left, the delivery is released.
func (l *leases) admit(d Delivery, traceparent string, term *reconqv1.Term, stamp, now instant) {
	if l.held[d.Token] != nil {
		return
	}
	r := &leasedRun{Delivery: d, traceparent: traceparent, outcome: reconqv1.Outcome{Key: d.Key, Token: d.Token, Result: released}}
	l.extend(r, term, stamp, now)
	older := l.running[d.Key]
	if older != nil {
		// A key has one valid lease, so the older ones are gone.
		l.releaseNext(older)
		older.refused = true
		older.cancel(ErrLeaseLost)
	}
	if r.deadline() <= now {
		l.settle(&r.outcome)
		return
	}
	r.writes.Context = l.base
	r.ctx, r.cancel = context.WithCancelCause(&r.writes)
	l.held[r.Token] = r
	if older != nil {
		older.next = r
		return
	}
	l.running[r.Key] = r
	l.start(r)
}

func (l *leases) extend(r *leasedRun, term *reconqv1.Term, stamp, now instant) {
	r.end = max(r.end, stamp+min(term.GetTtl().AsDuration(), maxDuration))
	// The ttl counts from the stamp, which may be old, so the margin is based on the time that is left.
	left := max(r.end-now, 0)
	margin := max(minMargin, min(left/10, maxMargin))
	switch {
	case !term.GetLast():
		r.margin = margin
	case !r.last:
		// This is the last term, so the deadline is final. Capping the margin lets even a short run start.
		r.margin = min(margin, left/2)
	}
	r.last = term.GetLast()
	if deadline := r.deadline(); deadline > now {
		l.nextExpiry = min(l.nextExpiry, deadline)
		if !r.last {
			l.renewBy = min(l.renewBy, now+(deadline-now)/2)
		}
	} else {
		l.nextExpiry = now
	}
}

// renewed applies the answer to a renewal.
func (l *leases) renewed(receipt *reconqv1.Receipt, stamp, now instant) {
	switch r := l.held[receipt.GetToken()]; {
	case r == nil:
	case receipt.GetAccepted():
		l.extend(r, receipt.GetTerm(), stamp, now)
	default:
		r.refused = true
		r.cancel(ErrLeaseLost)
	}
}

// interrupt asks a run to stop. It keeps its lease until its handler returns.
func (l *leases) interrupt(request *reconqv1.Interrupt) {
	switch r := l.held[request.GetToken()]; {
	case r == nil || r.Key != request.GetKey():
	case request.GetReason() == reconqv1.Interruption_INTERRUPTION_CANCELLED:
		r.cancelled.Store(true)
		r.cancel(ErrCancelled)
	default:
		r.cancel(ErrSuperseded)
	}
}

// renewals returns the leases to renew. It includes cancelled runs, because a key must not go to another
// worker until its handler has returned.
func (l *leases) renewals() []*reconqv1.Renewal {
	l.renewBy = never
	var renewals []*reconqv1.Renewal
	for _, r := range l.held {
		if !r.refused {
			renewals = append(renewals, &reconqv1.Renewal{Key: r.Key, Token: r.Token})
		}
	}
	return renewals
}

// expire cancels the runs that have reached their deadline.
func (l *leases) expire(now instant) {
	if now < l.nextExpiry {
		return
	}
	l.nextExpiry = never
	for _, r := range l.held {
		switch {
		case r.deadline() > now:
			l.nextExpiry = min(l.nextExpiry, r.deadline())
		case r.last:
			r.cancel(ErrRunTimeout)
		default:
			r.cancel(ErrLeaseLost)
		}
	}
}

func (l *leases) cancelAll(cause error) {
	for _, r := range l.held {
		r.cancel(cause)
	}
}

// releaseWaiting gives back the deliveries that wait for an older run.
func (l *leases) releaseWaiting() {
	for _, r := range l.running {
		l.releaseNext(r)
	}
}

func (l *leases) releaseNext(r *leasedRun) {
	if next := r.next; next != nil {
		r.next = nil
		next.cancel(nil)
		delete(l.held, next.Token)
		l.settle(&next.outcome)
	}
}

// finish takes back a run from the runner.
func (l *leases) finish(r *leasedRun) {
	delete(l.held, r.Token)
	l.settle(&r.outcome)
	if r.next == nil {
		delete(l.running, r.Key)
		return
	}
	l.running[r.Key] = r.next
	l.start(r.next)
}

func (l *leases) settle(outcome *reconqv1.Outcome) {
	l.unconfirmed[outcome.Token] = outcome
	l.unsent = append(l.unsent, outcome)
}

// takeUnsent returns at most limit outcomes, oldest first.
func (l *leases) takeUnsent(limit int) []*reconqv1.Outcome {
	n := min(len(l.unsent), limit)
	taken := l.unsent[:n:n]
	l.unsent = l.unsent[n:]
	return taken
}

// resend marks every outcome without a receipt as unsent.
func (l *leases) resend() {
	l.unsent = slices.SortedFunc(maps.Values(l.unconfirmed), func(a, b *reconqv1.Outcome) int {
		return cmp.Compare(a.Token, b.Token)
	})
}
