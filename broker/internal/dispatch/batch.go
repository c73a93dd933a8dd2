package dispatch

import (
	"cmp"
	"slices"
	"time"

	"github.com/reconq/reconq/broker/internal/convert"
	"github.com/reconq/reconq/broker/internal/queue"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// maxTakingSessions bounds the streams that one batch asks keys for. With many idle
// workers, most exchanges find a key or two, and need not name them all.
const maxTakingSessions = 32

// batch is one exchange with the store, and whom each part of it is for.
type batch struct {
	queue.Exchange
	// calls are the callers whose events the batch carries. If it carries the cluster's changes, changes is
	// that call, and there is no other.
	calls   []*intakeCall
	changes *intakeCall
	parts   []*part
	// requesters has the part that each entry of Exchange.Requesters belongs to.
	requesters []*part
	started    time.Time
	heartbeat  time.Duration
	// opened is Dispatcher.opened at the time when the batch was gathered.
	opened int
}

// part is one session's share of a batch. Its renewals and outcomes stay at the
// front of the session's lists until the store has answered.
type part struct {
	*workSession
	index                  int
	nRenewals, nOutcomes   int
	stampSent              uint64
	stampAge               time.Duration
	response               *pb.WorkResponse
	offered, versionsTaken int
}

func (b *batch) nothingSaid() bool {
	return len(b.calls)+len(b.Renewals)+len(b.Outcomes)+len(b.Versions) == 0
}

// gather builds the next batch. No exchange is in flight meanwhile, so this is also
// where a stream can be told that no delivery will follow.
func (d *Dispatcher) gather(withEvents bool) *batch {
	d.mu.Lock()
	defer d.mu.Unlock()
	b := &batch{started: time.Now(), heartbeat: d.heartbeat, opened: d.opened}
	b.InterruptsSeen = d.interruptsSeen
	status := convert.Status(d.status, d.paused)
	idleHeartbeat := d.heartbeat * time.Duration(1+min(len(d.sessions)/streamsPerSkip, maxSkipped))
	d.sessions = slices.DeleteFunc(d.sessions, func(s *workSession) bool {
		if b.started.Before(s.busyUntil) {
			return s.attend(b.started, status, d.heartbeat, d.leaving)
		}
		return s.attend(b.started, status, idleHeartbeat, d.leaving)
	})

	active := d.status.GetState() == pb.QueueState_QUEUE_STATE_ACTIVE
	var taking []*part
	for i := range d.sessions {
		index := (d.turn + i) % len(d.sessions)
		s := d.sessions[index]
		takes := active && len(taking) < maxTakingSessions && s.takes(b.started, d.heartbeat)
		if !takes && s.pending() == 0 {
			continue
		}
		p := &part{workSession: s, index: index, stampSent: s.stamp, stampAge: b.started.Sub(s.stampAt)}
		b.parts = append(b.parts, p)
		if takes {
			taking = append(taking, p)
		}
	}
	// The shortest backlogs go first, so that a long one cannot fill every batch.
	slices.SortStableFunc(b.parts, func(x, y *part) int { return cmp.Compare(x.pending(), y.pending()) })
	for _, p := range b.parts {
		b.Renewals, p.nRenewals = fill(b.Renewals, p.renewals)
		b.Versions, p.versionsTaken = fill(b.Versions, p.writes)
		// A run's writes must be stored no later than its outcome.
		if p.versionsTaken == len(p.writes) {
			b.Outcomes, p.nOutcomes = fill(b.Outcomes, p.outcomes)
		}
	}
	if len(b.Renewals)+len(b.Outcomes) > queue.BatchSize {
		// That is work enough for one step of the store.
		d.intake.dismiss(nil)
	} else if withEvents {
		d.intake.fill(b)
	}
	b.deal(taking)
	return b
}

// fill appends as much of from as a batch has room for, and says how much that was.
func fill[T any](to, from []T) ([]T, int) {
	n := min(len(from), queue.BatchSize-len(to))
	return append(to, from[:n]...), n
}

// deal offers credits one from each session in turn, so that however few keys there
// are, they are spread over the workers.
func (b *batch) deal(taking []*part) {
	credits := 0
	for _, p := range taking {
		credits = min(credits+p.credits, queue.BatchSize)
	}
	b.requesters, b.Requesters = make([]*part, 0, credits), make([]string, 0, credits)
	for len(taking) > 0 {
		for _, p := range taking {
			if len(b.requesters) == queue.BatchSize {
				return
			}
			p.offered++
			b.requesters, b.Requesters = append(b.requesters, p), append(b.Requesters, p.worker)
		}
		taking = slices.DeleteFunc(taking, func(p *part) bool { return p.offered == p.credits })
	}
}

// answer passes the store's answer on to the streams.
func (d *Dispatcher) answer(b *batch, x *queue.Exchanged) {
	if (x.TookEvents || b.changes != nil) && d.OnActivity != nil {
		d.OnActivity()
	}
	d.Telemetry.Exchanged(&b.Exchange, x)
	b.buildResponses(x, d.Telemetry)

	d.mu.Lock()
	defer d.mu.Unlock()
	d.paused, d.refused = x.Paused, nil
	if n := len(x.Deliveries); n > 0 {
		d.turn = b.requesters[n-1].index + 1
	}
	for _, p := range b.parts {
		s := p.workSession
		s.renewals = slices.Delete(s.renewals, 0, p.nRenewals)
		s.outcomes = slices.Delete(s.outcomes, 0, p.nOutcomes)
		s.writes = slices.Delete(s.writes, 0, p.versionsTaken)
		if p.response != nil {
			s.busy(b.started, b.heartbeat)
			s.credits -= len(p.response.GetDeliveries())
			s.deliveries += uint64(len(p.response.GetDeliveries()))
			s.send(p.response)
		}
		poke(s.room)
	}
	d.passOnInterrupts(b, x)
}

// passOnInterrupts sends each interrupt to the streams of the worker that holds its lease. A stream that has
// opened since the batch was gathered gets its interrupts after the next exchange.
func (d *Dispatcher) passOnInterrupts(b *batch, x *queue.Exchanged) {
	if d.opened == b.opened {
		d.interruptsSeen = x.InterruptMark
	}
	if len(x.Interrupts) == 0 {
		return
	}
	byHolder := map[string][]*pb.Interrupt{}
	for _, i := range x.Interrupts {
		byHolder[i.Holder] = append(byHolder[i.Holder], &pb.Interrupt{Key: i.Key, Token: i.Token, Reason: convert.Interruption(i.Reason)})
	}
	for _, s := range d.sessions {
		if s.toldStatus == nil {
			continue
		}
		for some := range slices.Chunk(byHolder[s.worker], queue.BatchSize) {
			s.send(&pb.WorkResponse{Stamp: s.stamp, Interrupts: some})
		}
	}
}
