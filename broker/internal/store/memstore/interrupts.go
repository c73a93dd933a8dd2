package memstore

import (
	"context"
	"maps"
	"slices"

	"github.com/reconq/reconq/broker/internal/queue"
)

// interrupts has the keys whose runs have been asked to stop.
type interrupts struct {
	interrupted map[string]queue.Interruptions
	// interruptMark changes with each request, and is zero while interrupted is empty.
	interruptMark int64
}

func (q *state) interrupt(key string, r *queue.Record, reason queue.Interruption) {
	if i := q.interrupted[key]; i.Request(&r.Lease, reason) {
		q.interrupted[key], q.interruptMark = i, max(int64(q.now), q.interruptMark+1)
	}
}

func (s *interrupts) settleInterrupt(o *queue.Outcome, r *queue.Record) {
	if i := s.interrupted[o.Key]; i.Settled(o.Token, r) {
		s.interrupted[o.Key] = i
	} else {
		s.forgetInterrupt(o.Key)
	}
}

func (s *interrupts) forgetInterrupt(key string) {
	if delete(s.interrupted, key); len(s.interrupted) == 0 {
		s.interruptMark = 0
	}
}

func (s *interrupts) pendingInterrupts() (pending []queue.KeyInterrupt) {
	for _, key := range slices.Sorted(maps.Keys(s.interrupted)) {
		if i := s.interrupted[key]; i.Token != 0 {
			pending = append(pending, queue.KeyInterrupt{Key: key, Interrupt: i.Interrupt})
		}
	}
	return pending
}

// Maintain only deletes the interruptions of keys that have no record. The memory store never loses data, and
// it reindexes as soon as its spec changes.
func (h *handle) Maintain(context.Context) (queue.Upkeep, error) {
	return with(h, func(q *state) (queue.Upkeep, error) {
		for key := range q.interrupted {
			if q.records[key] == nil {
				q.forgetInterrupt(key)
			}
		}
		return queue.Upkeep{FormatWait: q.service.WaitLeft()}, nil
	})
}
