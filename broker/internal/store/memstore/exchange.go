package memstore

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/queue"
)

func (h *handle) Enqueue(_ context.Context, events []queue.Event, versions []queue.ReadVersion) error {
	return change(h, func(q *state) error {
		added := map[string]bool{}
		for i := range events {
			if q.records[events[i].Key] == nil {
				added[events[i].Key] = true
			}
		}
		if limit := q.spec.Policy.MaxKeys; len(added) > 0 && q.size()+len(added) > limit {
			return fmt.Errorf("%w: maxKeys is %d", queue.ErrFull, limit)
		}
		q.raiseVersions(versions)
		for i := range events {
			q.accept(&events[i])
		}
		return nil
	})
}

func (q *state) accept(e *queue.Event) {
	q.totals.Events++
	q.update(e.Key, func(r *queue.Record) {
		if r.Accept(q.now, e) {
			q.totals.Merged++
		}
		if e.Interrupt {
			q.interrupt(e.Key, r, queue.Superseded)
		}
	})
	q.note(queue.EventAccepted, e.Key, "")
}

func (q *state) readVersions() (versions []queue.ReadVersion) {
	for _, resource := range slices.Sorted(maps.Keys(q.versions)) {
		versions = append(versions, queue.ReadVersion{Resource: resource, Version: q.versions[resource]})
	}
	return versions
}

func (q *state) raiseVersions(versions []queue.ReadVersion) {
	for _, v := range versions {
		old, known := q.versions[v.Resource]
		if (known || len(q.versions) < queue.MaxReadVersions) && queue.CompareVersions(v.Version, old) > 0 {
			q.versions[v.Resource] = v.Version
		}
	}
}

func (h *handle) Exchange(_ context.Context, x queue.Exchange) (queue.Exchanged, error) {
	out, err := with(h, func(q *state) (queue.Exchanged, error) { return q.exchange(&x, true), nil })
	h.hintAtLeftovers(&x, &out)
	return out, err
}

func (h *handle) ApplyAndExchange(_ context.Context, b checkpoint.Batch, x queue.Exchange) (applied checkpoint.Applied, out queue.Exchanged, err error) {
	out, err = with(h, func(q *state) (answer queue.Exchanged, err error) {
		applied, err = q.apply(&b, func(events []queue.Event) {
			x.Events, x.EventVersions = events, nil
			answer = q.exchange(&x, false)
		})
		return answer, err
	})
	h.hintAtLeftovers(&x, &out)
	return applied, out, err
}

// hintAtLeftovers sends a wake-up hint if the exchange stored events whose keys it may not have leased, so that
// other brokers can lease them.
func (h *handle) hintAtLeftovers(x *queue.Exchange, out *queue.Exchanged) {
	if out.TookEvents && (!out.NoneOffered || len(out.Deliveries) < len(x.Events)) {
		h.store.hints.Send(h.name)
	}
}

func (q *state) exchange(x *queue.Exchange, checksRoom bool) queue.Exchanged {
	out := queue.Exchanged{Now: q.now, Paused: q.paused}
	for _, renewal := range x.Renewals {
		q.update(renewal.Key, func(r *queue.Record) {
			out.Renewed = append(out.Renewed, r.Renew(&q.spec.Policy, q.now, renewal.Token))
		})
	}
	q.raiseVersions(x.Versions)
	for i := range x.Outcomes {
		settled, ran := q.settle(x.Outcomes[i])
		out.Settled, out.Ran = append(out.Settled, settled), append(out.Ran, ran)
	}
	q.tick()
	if out.TookEvents = len(x.Events) > 0 && (!checksRoom || len(q.records)+len(x.Events) <= q.spec.Policy.MaxKeys); out.TookEvents {
		q.raiseVersions(x.EventVersions)
		q.acceptArrivals(x)
	}
	unfinished := false
	if !q.paused && len(x.Requesters) > 0 {
		out.Deliveries, unfinished = q.lease(x.Requesters)
	}
	q.saveGroups()
	out.NoneOffered = q.ready.Len() == 0
	if len(out.Deliveries) > 0 {
		out.Versions = q.readVersions()
	}
	if out.InterruptMark = q.interruptMark; out.InterruptMark != x.InterruptsSeen {
		out.Interrupts = q.pendingInterrupts()
	}
	if out.WakeAt = q.wakeAt(!q.paused && len(out.Deliveries) < len(x.Requesters)); unfinished {
		out.WakeAt = q.now
	}
	return out
}

// acceptArrivals accepts the events of an exchange. It skips fairness if the same exchange is sure to lease all
// their keys.
func (q *state) acceptArrivals(x *queue.Exchange) {
	p := &q.spec.Policy
	limited := p.RateLimit != queue.Rate{} || p.RetryRateLimit != queue.Rate{} || p.MaxInFlight+p.RetryMaxInFlight > 0
	if len(x.Events) <= len(x.Requesters) && !q.paused && !q.isGrouped() && !limited && q.ready.Len() == 0 {
		defer func(fairness queue.Fairness) { p.Fairness = fairness }(p.Fairness)
		p.Fairness = queue.Unfair
	}
	for i := range x.Events {
		q.accept(&x.Events[i])
	}
}

func (q *state) settle(o queue.Outcome) (settled bool, ran time.Duration) {
	var run queue.Lease
	q.update(o.Key, func(r *queue.Record) {
		if run = r.Lease; r.Holds(o.Token) && q.isGrouped() {
			q.group(run.Group).Settle(&q.spec.Policy, q.now, &o)
		}
		if settled = r.Settle(&q.spec.Policy, q.now, &o); settled {
			ran = max(0, q.now.Sub(run.Started))
			q.settleInterrupt(&o, r)
		}
	})
	switch {
	case !settled:
	case o.Result == queue.Ack:
		q.totals.Acks++
		q.note(queue.RunAcked, o.Key, run.Holder)
	case o.Result == queue.Release:
		q.totals.Releases++
		q.note(queue.RunReleased, o.Key, run.Holder)
	default:
		q.totals.Nacks++
		q.note(queue.RunNacked, o.Key, run.Holder)
	}
	return settled, ran
}

func (q *state) wakeSets() []*sortedSet {
	return []*sortedSet{q.leased, q.timers, q.parked, q.waiting}
}

// tick advances up to BatchSize keys whose time has come, and as many groups.
func (q *state) tick() {
	var due []string
	for _, set := range q.wakeSets() {
		set.Scan(func(c queue.Cursor) bool {
			if queue.Time(c.Score) > q.now || len(due) == queue.BatchSize {
				return false
			}
			due = append(due, c.Key)
			return true
		})
	}
	for _, key := range due {
		q.update(key, func(*queue.Record) {})
	}
	for _, c := range from(q.groupTimers, queue.Cursor{}, queue.BatchSize) {
		if queue.Time(c.Score) <= q.now {
			q.group(c.Key)
		}
	}
}

// wakeAt returns the earliest wake time of any key or group. wanting says that some requester got no key. In
// that case the time at which a rate limit next allows a lease counts too.
func (q *state) wakeAt(wanting bool) (at queue.Time) {
	for _, set := range append(q.wakeSets(), q.groupTimers) {
		if first, ok := set.Min(); ok {
			at = queue.Earliest(at, queue.Time(first.Score))
		}
	}
	if wanting && q.ready.Len() > 0 {
		at = queue.Earliest(at, q.usage.Bucket.RefillAt(q.spec.Policy.RateLimit, q.now))
		at = queue.Earliest(at, q.usage.RetryBucket.RefillAt(q.spec.Policy.RetryRateLimit, q.now))
	}
	return at
}
