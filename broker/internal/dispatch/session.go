package dispatch

import (
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/refusal"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// reconnectGrace is how long a worker has to close a stream once it was asked to.
const reconnectGrace = 30 * time.Second

// workSession is the dispatcher's side of one stream. The dispatcher's lock guards it.
type workSession struct {
	worker, address string
	concurrency     uint32
	compact         bool
	opened, retires time.Time
	deliveries      uint64
	busyUntil       time.Time
	fit

	// stamp is the worker's latest, and stampAt when it came.
	stamp   uint64
	stampAt time.Time
	credits int
	// What the worker said and the store has not answered.
	renewals []queue.Renewal
	outcomes []queue.Outcome
	writes   []queue.ReadVersion

	outbox []*pb.WorkResponse
	// mail says that the outbox has news, and room that the backlog has shrunk.
	mail, room chan struct{}
	// What the worker was last told.
	toldStatus    *pb.QueueStatus
	toldHeartbeat time.Duration
	toldReconnect time.Time
	toldMissing   []string

	// closed says that the session takes no more keys, and drainAsked that the
	// worker waits to hear so.
	closed, drainAsked bool
	// finished says that the worker has said all that it will.
	finished bool
	// ended says that the stream ends with err once the outbox is sent, and gone
	// that it has ended.
	ended, gone bool
	err         error
}

func (s *workSession) pending() int { return len(s.renewals) + len(s.outcomes) + len(s.writes) }

// busy keeps a session that has leases on the short heartbeat for a while. That lasts for two of the longest
// heartbeats, so a worker that freezes now is not given more time later.
func (s *workSession) busy(now time.Time, heartbeat time.Duration) {
	s.busyUntil = now.Add(2 * (1 + maxSkipped) * heartbeat)
}

// takes says whether to lease keys for the session. A worker that has gone quiet
// may be frozen, and its keys would only wait for their leases to expire.
func (s *workSession) takes(now time.Time, heartbeat time.Duration) bool {
	return s.credits > 0 && !s.closed && s.admitted && now.Sub(s.stampAt) < 2*max(heartbeat, s.toldHeartbeat)
}

// attend tells the worker what has changed, and reports whether the session is over.
func (s *workSession) attend(now time.Time, status *pb.QueueStatus, heartbeat time.Duration, leaving bool) (over bool) {
	reconnect := s.toldReconnect.IsZero() && !s.finished && (leaving || now.After(s.retires))
	if s.heldBack != nil && status.GetState() == pb.QueueState_QUEUE_STATE_ACTIVE {
		status = s.heldBack
	}
	kindsChanged := !slices.Equal(s.missing, s.toldMissing)
	if reconnect || s.drainAsked || status != s.toldStatus || heartbeat != s.toldHeartbeat || kindsChanged {
		r := &pb.WorkResponse{Stamp: s.stamp, Drained: s.drainAsked, Reconnect: reconnect, Compact: s.compact && s.toldStatus == nil}
		if kindsChanged {
			r.MissingKinds, s.toldMissing = &pb.KindList{Kinds: s.missing}, s.missing
		}
		if status != s.toldStatus {
			r.Status = status
		}
		if heartbeat != s.toldHeartbeat {
			r.HeartbeatInterval = durationpb.New(heartbeat)
		}
		if reconnect {
			s.closed, s.toldReconnect = true, now
		}
		s.drainAsked, s.toldStatus, s.toldHeartbeat = false, status, heartbeat
		s.send(r)
	}
	switch {
	case s.finished && s.pending() == 0:
		s.end(nil)
	case !s.toldReconnect.IsZero() && now.Sub(s.toldReconnect) > reconnectGrace:
		s.end(refusal.New(refusal.ErrUnavailable, "the worker was asked to reconnect %v ago", reconnectGrace))
	}
	return s.gone && s.pending() == 0
}

// send queues a response. If the stream has gone, the keys in it go back.
func (s *workSession) send(r *pb.WorkResponse) {
	if s.gone {
		for _, d := range r.GetDeliveries() {
			s.outcomes = append(s.outcomes, queue.Outcome{Key: d.GetKey(), Token: d.GetToken(), Result: queue.Release})
		}
		return
	}
	s.outbox = append(s.outbox, r)
	poke(s.mail)
}

// end asks the stream to end. The first reason counts.
func (s *workSession) end(err error) {
	if !s.ended {
		s.closed, s.ended, s.err = true, true, err
		poke(s.mail)
	}
}

// leave records that the stream has ended. Only the keys that it was never given
// go back: the worker may be running the others.
func (s *workSession) leave() {
	s.closed, s.gone = true, true
	unsent := s.outbox
	s.outbox = nil
	for _, r := range unsent {
		s.send(r)
	}
}

func (s *workSession) describe() *pb.Worker {
	w := &pb.Worker{
		Name: s.worker, Address: s.address, Concurrency: s.concurrency,
		Deliveries: s.deliveries, ConnectTime: timestamppb.New(s.opened),
		Application: s.application, MissingKinds: s.missing,
	}
	if !s.closed {
		w.Credits = uint32(s.credits)
	}
	return w
}
