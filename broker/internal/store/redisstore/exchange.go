package redisstore

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/queue"
)

// noCheck is passed as the reserve to skip the check of maxKeys, which an earlier batch has made for this one.
const noCheck = -1

func (q *handle) Enqueue(ctx context.Context, events []queue.Event, versions []queue.ReadVersion) error {
	// The first batch checks maxKeys for all batches, so that a refusal changes nothing. It assumes that all
	// later keys are new. Only if the check then fails are the new keys counted exactly.
	first := events[:min(len(events), queue.BatchSize)]
	rest := events[len(first):]
	err := q.enqueue(ctx, len(rest), first, versions)
	if errors.Is(err, queue.ErrFull) && len(rest) > 0 {
		var reserve int
		if reserve, err = q.countNew(ctx, first, rest); err == nil {
			err = q.enqueue(ctx, reserve, first, versions)
		}
	}
	for batch := range slices.Chunk(rest, queue.BatchSize) {
		if err != nil {
			break
		}
		err = q.enqueue(ctx, noCheck, batch, versions)
	}
	return err
}

func (q *handle) enqueue(ctx context.Context, reserve int, events []queue.Event, versions []queue.ReadVersion) error {
	w := make(writer, 0, 64+64*len(events))
	w.count(reserve)
	w.versions(versions)
	w.events(events)
	_, err := q.change(ctx, q.store.scripts.enqueue, w)
	return err
}

// countNew counts the keys in rest that have no record and are not in first.
func (q *handle) countNew(ctx context.Context, first, rest []queue.Event) (int, error) {
	seen := map[string]bool{}
	for i := range first {
		seen[first[i].Key] = true
	}
	var keys []string
	for i := range rest {
		if key := rest[i].Key; !seen[key] {
			seen[key], keys = true, append(keys, key)
		}
	}
	total := 0
	for batch := range slices.Chunk(keys, queue.BatchSize) {
		var w writer
		w.texts(batch)
		r, err := q.run(ctx, q.store.scripts.missing, w)
		if err != nil {
			return 0, err
		}
		total += r.count()
	}
	return total, nil
}

func (q *handle) Exchange(ctx context.Context, x queue.Exchange) (queue.Exchanged, error) {
	r, err := q.leasing(ctx, &x, func(l *callSlot) (*fieldReader, error) { return q.exchangeOn(ctx, l, x) })
	if err != nil {
		return queue.Exchanged{}, err
	}
	answer := r.exchanged(len(x.Renewals))
	return answer, r.err
}

func (q *handle) ApplyAndExchange(ctx context.Context, b checkpoint.Batch, x queue.Exchange) (checkpoint.Applied, queue.Exchanged, error) {
	if q.store.fullness.isFull() {
		x.Outcomes = withoutLongErrors(x.Outcomes)
	}
	var w writer
	w.batch(&b)
	w.exchange(&x)
	r, err := q.leasing(ctx, &x, func(l *callSlot) (*fieldReader, error) { return q.runOn(ctx, l, q.store.scripts.applyAndExchange, w) })
	if err != nil {
		return checkpoint.Applied{}, queue.Exchanged{}, err
	}
	exchanged, applied := r.exchanged(len(x.Renewals)), r.applied()
	return applied, exchanged, r.err
}

// leasing makes a call that may lease keys, and whose result starts with that of an exchange. If the result
// never arrives, the next such call releases those keys.
func (q *handle) leasing(ctx context.Context, x *queue.Exchange, call func(*callSlot) (*fieldReader, error)) (*fieldReader, error) {
	if err := q.recoverLost(ctx); err != nil {
		return nil, err
	}
	l := q.takeCallSlot()
	r, err := call(l)
	if err != nil && len(x.Requesters) > 0 {
		q.lose(lostCall{l, len(x.Renewals)})
	} else {
		q.returnCallSlot(l)
	}
	return r, err
}

// exchangeOn makes an exchange on a call slot. It stores events and long errors only if Redis has room for
// them. An exchange without them runs even past maxmemory, so that a full Redis can drain.
func (q *handle) exchangeOn(ctx context.Context, l *callSlot, x queue.Exchange) (*fieldReader, error) {
	longErrors := slices.ContainsFunc(x.Outcomes, hasLongError)
	if longErrors && q.store.fullness.isFull() {
		x.Outcomes, longErrors = withoutLongErrors(x.Outcomes), false
	}
	if longErrors || len(x.Events) > 0 {
		if r, err := q.runOn(ctx, l, q.store.scripts.growingExchange, packExchange(&x)); !errors.Is(err, queue.ErrOutOfMemory) {
			return r, err
		}
		if longErrors {
			q.store.log.Warn("Redis has reached its maxmemory, so the errors of runs are not kept for now", "queue", q.name)
		}
		// An earlier attempt at the refused call may have run. Reusing its number makes the next call return
		// that attempt's result, so nothing is applied twice.
		l.serial--
		x.Events, x.Outcomes = nil, withoutLongErrors(x.Outcomes)
	}
	return q.runOn(ctx, l, q.store.scripts.exchange, packExchange(&x))
}

func (r *fieldReader) exchanged(renewals int) queue.Exchanged {
	out := queue.Exchanged{Now: r.now}
	for range renewals {
		out.Renewed = append(out.Renewed, r.term())
	}
	flags := r.text()
	out.Settled = slices.Grow(out.Settled, len(flags))
	for _, settled := range []byte(flags) {
		out.Settled = append(out.Settled, settled == 1)
	}
	out.Ran = r.ages()
	out.TookEvents, out.NoneOffered, out.Paused, out.WakeAt = r.bool(), r.bool(), r.bool(), queue.Time(r.number())
	readLive, term, started, token := r.bool(), r.term(), queue.Time(r.number()), uint64(r.number())
	keys, records := r.texts(), r.texts()
	out.Deliveries = slices.Grow(out.Deliveries, len(keys))
	var anyPolicy queue.Policy // It would only give the term, which the script has done.
	for i := range min(len(keys), len(records)) {
		token++
		// Keys that were leased as they arrived often have equal records. Only a cause's object can depend on the key.
		if i > 0 && records[i] == records[i-1] && out.Deliveries[i-1].Cause.Object == "" {
			out.Deliveries = append(out.Deliveries, out.Deliveries[i-1])
			out.Deliveries[i].Key, out.Deliveries[i].Token = keys[i], token
			continue
		}
		record := r.unpack(keys[i], records[i])
		waited := max(0, started.Sub(record.Owed.Due))
		record.Start(&anyPolicy, started, token, "")
		out.Deliveries = append(out.Deliveries, record.Delivery(keys[i], term))
		out.Deliveries[i].Waited, out.Deliveries[i].ReadLive = waited, record.ReadLive || readLive
	}
	out.Versions, out.InterruptMark = r.versions(), r.number()
	for pair := range slices.Chunk(r.texts(), 2) {
		if i := interrupt(pair[1]); i.Token != 0 {
			out.Interrupts = append(out.Interrupts, queue.KeyInterrupt{Key: pair[0], Interrupt: i})
		}
	}
	slices.SortFunc(out.Interrupts, func(a, b queue.KeyInterrupt) int { return strings.Compare(a.Key, b.Key) })
	return out
}

func (r *fieldReader) versions() (versions []queue.ReadVersion) {
	for pair := range slices.Chunk(r.texts(), 2) {
		versions = append(versions, queue.ReadVersion{Resource: pair[0], Version: pair[1]})
	}
	slices.SortFunc(versions, func(a, b queue.ReadVersion) int { return strings.Compare(a.Resource, b.Resource) })
	return versions
}

func packExchange(x *queue.Exchange) writer {
	w := make(writer, 0, 128+48*(len(x.Events)+len(x.Renewals)+len(x.Outcomes))+len(x.Requesters))
	w.events(x.Events)
	w.versions(x.EventVersions)
	w.exchange(x)
	return w
}

// exchange writes all but the events.
func (w *writer) exchange(x *queue.Exchange) {
	w.list(len(x.Renewals), func(i int) { w.text(x.Renewals[i].Key) })
	w.list(len(x.Renewals), func(i int) { w.token(x.Renewals[i].Token) })
	w.list(len(x.Outcomes), func(i int) { w.text(x.Outcomes[i].Key) })
	w.list(len(x.Outcomes), func(i int) { w.token(x.Outcomes[i].Token) })
	bare := 0
	for bare < len(x.Outcomes) && isBareAck(&x.Outcomes[bare]) {
		bare++
	}
	bare = distinct(bare, func(i int) string { return x.Outcomes[i].Key })
	w.count(bare)
	w.list(len(x.Outcomes)-bare, func(i int) { w.packed(func() { w.outcome(&x.Outcomes[bare+i]) }) })
	w.versions(x.Versions)

	// There are at most BatchSize requesters, so a holder's index fits a byte.
	var holders []string
	indexes, requesters := map[string]byte{}, make([]byte, len(x.Requesters))
	for i, holder := range x.Requesters {
		if i > 0 && holder == x.Requesters[i-1] {
			requesters[i] = requesters[i-1]
			continue
		}
		index, known := indexes[holder]
		if !known {
			index = byte(len(holders))
			indexes[holder], holders = index, append(holders, holder)
		}
		requesters[i] = index
	}
	w.texts(holders)
	w.text(string(requesters))
	w.number(x.InterruptsSeen)
}

func isBareAck(o *queue.Outcome) bool {
	return *o == queue.Outcome{Key: o.Key, Token: o.Token, Wrote: o.Wrote}
}

func (w *writer) outcome(o *queue.Outcome) {
	w.fixed(int64(o.Result), 1)
	w.duration(o.After)
	w.fixed(int64(*cmp.Or(o.Priority, new(0))), 1)
	w.fixed(bit(o.Priority != nil), 1)
	w.fixed(bit(o.Unversioned), 1)
	w.duration(o.HoldGroup)
	w.sized(o.Error, 2)
}
