package client

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/reconq/reconq/client/internal/route"
	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

// The values of [WorkerState.Reason] that come from the worker and not from a broker.
const (
	// ReasonNoBroker means that no broker has answered yet, or that none has answered for 3s.
	ReasonNoBroker = "NoBroker"
	// ReasonNoQueue means that the broker has no such queue.
	ReasonNoQueue = "NoQueue"
)

// outageAfter is how long a worker may look for another broker before that counts as an outage.
const outageAfter = 3 * time.Second

// WorkerState says whether a worker can be given keys. See [OnState].
type WorkerState struct {
	// Reason is empty while the worker is connected and its queue is active. Otherwise it is
	// [ReasonNoBroker], [ReasonNoQueue] or the broker's own word, such as "Paused",
	// "Forbidden" or "OtherApplication". New words may appear.
	Reason string
	// Message explains Reason to people.
	Message string
	// MissingKinds are those of the [WatchedKinds] that the queue's manifest does not
	// watch, as a broker last said. They are sorted.
	MissingKinds []string
}

// stateReporter keeps a worker's state, and passes on its changes.
type stateReporter struct {
	notify  func(WorkerState)
	current WorkerState
	// outage is the message that takes effect at outageAt, unless a broker answers first.
	outage   string
	outageAt instant
}

func (r *stateReporter) set(next WorkerState) {
	last := r.current
	if next.Reason == last.Reason && next.Message == last.Message && slices.Equal(next.MissingKinds, last.MissingKinds) {
		return
	}
	r.current = next
	if r.notify != nil {
		next.MissingKinds = slices.Clone(next.MissingKinds)
		r.notify(next)
	}
}

// answered updates the state from a response. A stream's first response replaces what earlier streams reported.
func (r *stateReporter) answered(response *reconqv1.WorkResponse, first bool) {
	next := r.current
	if first {
		next, r.outageAt = WorkerState{}, never
	}
	if s := response.GetStatus(); s.GetState() == reconqv1.QueueState_QUEUE_STATE_ACTIVE {
		next.Reason, next.Message = "", ""
	} else if s != nil {
		next.Reason, next.Message = cmp.Or(s.GetReason(), "NotActive"), s.GetMessage()
	}
	if missing := response.GetMissingKinds(); missing != nil {
		next.MissingKinds = missing.GetKinds()
	}
	r.set(next)
}

func (r *stateReporter) trouble(broker route.Address, err error, now instant) {
	message := fmt.Sprintf("%v: %s", broker, status.Convert(err).Message())
	switch {
	case status.Code(err) == codes.NotFound:
		r.disconnected(ReasonNoQueue, message)
	case r.current.Reason == ReasonNoBroker:
		r.disconnected(ReasonNoBroker, message)
	default:
		r.outage, r.outageAt = message, min(r.outageAt, now+outageAfter)
	}
}

func (r *stateReporter) tick(now instant) {
	if now >= r.outageAt {
		r.disconnected(ReasonNoBroker, r.outage)
	}
}

func (r *stateReporter) disconnected(reason, message string) {
	r.outageAt = never
	r.set(WorkerState{Reason: reason, Message: message, MissingKinds: r.current.MissingKinds})
}
