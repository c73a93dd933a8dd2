package memstore

import "github.com/reconq/reconq/broker/internal/queue"

// lease grants as many leases as the limits allow. A key whose group can no longer start it is moved to the
// backlog instead. unfinished says that the step stopped after BatchSize such moves, so more keys may be
// available.
func (q *state) lease(requesters []string) (deliveries []queue.Delivery, unfinished bool) {
	p := &q.spec.Policy
	q.usage.Bucket.Cap(p.RateLimit, q.now)
	q.usage.RetryBucket.Cap(p.RetryRateLimit, q.now)
	wanted, retries := q.usage.Allows(p, q.now)
	wanted = min(wanted, len(requesters))
	for passed := 0; len(deliveries) < wanted; {
		q.refill()
		keys := q.pickAll(min(wanted-len(deliveries)+passed, queue.BatchSize), retries)
		for _, key := range keys {
			if len(deliveries) == wanted {
				break
			}
			isRetry := q.records[key].IsRetry()
			d, started := q.start(key, requesters[len(deliveries)])
			if !started {
				passed++
				continue
			}
			if deliveries = append(deliveries, d); isRetry {
				retries--
				q.usage.RetryBucket.Spend(p.RetryRateLimit, q.now, 1)
			}
		}
		if len(keys) == 0 || !q.isGrouped() || passed >= queue.BatchSize {
			return deliveries, passed >= queue.BatchSize
		}
	}
	return deliveries, false
}

func (q *state) start(key, holder string) (d queue.Delivery, started bool) {
	p, token := &q.spec.Policy, max(q.token+1, uint64(q.now))
	q.updateAndMove(key, func(r *queue.Record) destination {
		if q.isGrouped() {
			g := q.group(r.Group)
			if g.Allows(p, q.now) == 0 {
				return toBacklog
			}
			g.Start(p, q.now, token)
		}
		waited := max(0, q.now.Sub(r.Owed.Due))
		d, started = r.Delivery(key, r.Start(p, q.now, token, holder)), true
		d.Waited = waited
		return asUsual
	})
	if started {
		q.token = token
		q.totals.Leases++
		q.usage.Bucket.Spend(p.RateLimit, q.now, 1)
		q.note(queue.LeaseGranted, key, holder)
	}
	return d, started
}

// pickAll returns up to wanted offered keys, in the order in which to lease them. At most retries of them are
// retries.
func (q *state) pickAll(wanted, retries int) (keys []string) {
	heads := q.heads()
	for len(keys) < wanted {
		i := q.pick(heads, retries > 0, (q.totals.Leases+int64(len(keys))+1)%queue.OldestEvery == 0)
		if i < 0 {
			break
		}
		head := heads[i]
		if keys = append(keys, head.Key); q.records[head.Key].IsRetry() {
			retries--
		}
		if next := from(q.ready, head, 2); len(next) == 2 && next[1].Score/bandWidth == head.Score/bandWidth {
			heads[i] = next[1]
		} else {
			heads = append(heads[:i], heads[i+1:]...)
		}
	}
	return keys
}

// pick returns the index of the first of the bands' heads or, if oldest is set, of the one that
// has been ready longest. It is -1 if none will do.
func (q *state) pick(heads []queue.Cursor, retries, oldest bool) int {
	var best *entry
	found := -1
	for i, head := range heads {
		e := q.records[head.Key]
		if e.IsRetry() && !retries {
			continue
		}
		if best == nil || e.Owed.Due < best.Owed.Due || (e.Owed.Due == best.Owed.Due && e.position < best.position) {
			best, found = e, i
		}
		if !oldest {
			break
		}
	}
	return found
}
