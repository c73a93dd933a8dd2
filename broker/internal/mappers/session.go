package mappers

import (
	"fmt"
	"slices"
	"time"

	"github.com/reconq/reconq/broker/internal/activation"
	"github.com/reconq/reconq/broker/internal/convert"
	"github.com/reconq/reconq/broker/internal/mapping"
	"github.com/reconq/reconq/broker/internal/refusal"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	// heartbeat is the longest that the broker stays silent, and silenceLimit the longest that a worker may.
	heartbeat    = time.Second
	silenceLimit = 3 * time.Second
	// stallLimit is how long a batch may go without a further result.
	stallLimit = 5 * time.Second
	// farewellLimit is how long a worker that has closed its side waits to hear that its keys are stored.
	farewellLimit = 2 * time.Second
	// checkInterval is how often those limits are checked.
	checkInterval = 500 * time.Millisecond
)

// streamStage is how far a stream has come.
type streamStage uint8

const (
	open streamStage = iota
	// retiring means that the worker gets no more batches, and is asked to reconnect.
	retiring
	// closed means that the worker has closed its side, and waits for its last receipts.
	closed
	ended
)

// mapSession is one stream. The hub's lock guards all that is not fixed at its start.
type mapSession struct {
	hub     *Hub
	hello   *pb.MapHello
	retires time.Time
	// mail says that there is something to send, or that the stream has ended.
	mail chan struct{}

	standing streamStage
	// err is what the stream ends with.
	err error
	// heard and spoke are when the worker and the broker last sent anything.
	heard, spoke time.Time

	// verdicts has one for each watch of the hello, and worker is made from them. Both are nil at first.
	verdicts []watchVerdict
	worker   *mapping.Worker
	// told are the statuses that the worker has last been sent.
	told []mapping.WatchStatus

	// calls are the batches that are not confirmed yet, by ID, and lastID is the highest so far.
	calls  map[uint64]*batchCall
	lastID uint64
	outbox []*pb.MapResponse
	// stored are the receipts that go with the next response.
	stored []uint64
}

func (s *mapSession) hasApplication() bool {
	return s.hello.GetApplication() == "" || s.hello.GetApplication() == s.hub.application
}

// maps reports whether the worker can be sent batches.
func (s *mapSession) maps() bool { return s.standing == open && s.worker != nil && s.hasApplication() }

func (s *mapSession) send(r *pb.MapResponse) {
	r.Stored, s.stored = s.stored, nil
	s.outbox, s.spoke = append(s.outbox, r), time.Now()
	poke(s.mail)
}

// updateStatuses sends the worker the statuses of its watches, if they have changed.
func (s *mapSession) updateStatuses() {
	if s.verdicts == nil || s.standing != open {
		return
	}
	statuses := make([]mapping.WatchStatus, len(s.verdicts))
	for i, v := range s.verdicts {
		status, known := s.hub.statuses[v.name]
		switch {
		case !s.hasApplication() && s.hub.application != "":
			message := fmt.Sprintf("the queue belongs to the workers of the application %q", s.hub.application)
			status = mapping.WatchStatus{State: activation.WatchPending, Reason: "OtherApplication", Message: message, Refused: true}
		case !v.admitted():
			status = v.obstacle
		case !known || !s.hasApplication():
			status = mapping.Starting
		}
		statuses[i] = status
	}
	if s.told == nil || !slices.Equal(statuses, s.told) {
		s.told = statuses
		s.send(&pb.MapResponse{Watches: convert.MapStatuses(statuses)})
	}
}

// Move implements mapping.Link.
func (s *mapSession) Move() { s.hub.change(s.retire) }

func (s *mapSession) retire() {
	if s.standing == open {
		s.standing = retiring
		s.send(&pb.MapResponse{Reconnect: true})
	}
}

// close handles the worker closing its side of the stream.
func (s *mapSession) close() {
	if s.standing < closed {
		s.standing, s.heard = closed, time.Now()
		s.endCalls()
		s.endIfConfirmed()
	}
}

func (s *mapSession) endIfConfirmed() {
	if s.standing == closed && len(s.calls) == 0 {
		s.end(nil)
	}
}

func (s *mapSession) end(err error) {
	if s.standing == ended {
		return
	}
	// Drop the unsent responses, which may hold objects that the worker is no longer allowed to see. Keep their
	// receipts, without which the worker would enqueue those keys again.
	for _, r := range s.outbox {
		s.stored = append(s.stored, r.GetStored()...)
	}
	s.standing, s.err, s.outbox = ended, err, nil
	s.endCalls()
	s.send(&pb.MapResponse{})
}

func (s *mapSession) endCalls() {
	for _, c := range s.calls {
		c.ended = true
	}
}

// checkLimits enforces the timeouts and sends a heartbeat if one is due. It reports whether the stream's stage
// has changed, which the driver needs to know.
func (s *mapSession) checkLimits(now time.Time) bool {
	was := s.standing
	switch silent := now.Sub(s.heard); {
	case s.standing == closed && silent >= farewellLimit:
		s.end(nil)
	case silent >= silenceLimit:
		s.end(refusal.New(refusal.ErrUnavailable, "the worker has sent nothing for %v", silenceLimit))
	case now.After(s.retires):
		s.retire()
	}
	for _, c := range s.calls {
		if !c.ended && now.Sub(c.progressed) >= stallLimit {
			c.stall()
			s.end(refusal.New(refusal.ErrUnavailable, "batch %d has had no result for %v", c.id, stallLimit))
		}
	}
	if s.standing < ended && len(s.outbox) == 0 && now.Sub(s.spoke) >= heartbeat-checkInterval {
		s.send(&pb.MapResponse{})
	}
	return s.standing != was
}
