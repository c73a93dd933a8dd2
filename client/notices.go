package client

import (
	"log/slog"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/reconq/reconq/client/internal/route"
	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

// reminderInterval is how often an outage is logged again.
const reminderInterval = 30 * time.Second

// notices logs what changes for a worker, and not each attempt to connect.
type notices struct {
	serving   bool      // nothing has gone wrong since a broker last answered
	missing   bool      // the wait for the queue is logged
	warned    time.Time // when the current outage was last logged
	last      *reconqv1.QueueStatus
	unwatched []string // the missing kinds that were last logged
}

func (n *notices) connected(log *slog.Logger, broker route.Address) {
	if n.serving {
		log.Debug("Moved to a new stream", "broker", broker.String())
	} else {
		log.Info("Connected to a broker", "broker", broker.String())
	}
	n.serving, n.missing, n.warned = true, false, time.Time{}
}

func (n *notices) trouble(log *slog.Logger, broker route.Address, err error) {
	n.serving = false
	details := []any{"broker", broker.String(), "error", status.Convert(err).Message()}
	switch {
	case status.Code(err) == codes.NotFound:
		if !n.missing {
			log.Info("The queue does not exist; waiting for it", details...)
		}
		n.missing = true
	case time.Since(n.warned) >= reminderInterval:
		n.warned = time.Now()
		log.Warn("No stream to a broker; retrying", details...)
	default:
		log.Debug("Still no stream to a broker", details...)
	}
}

// status logs a change of the queue's status. It logs nothing if the queue is active from the start.
func (n *notices) status(log *slog.Logger, s *reconqv1.QueueStatus) {
	last := n.last
	n.last = s
	active := s.GetState() == reconqv1.QueueState_QUEUE_STATE_ACTIVE
	switch {
	case proto.Equal(s, last), active && last == nil:
	case active:
		log.Info("The queue is active")
	default:
		state := strings.ToLower(strings.TrimPrefix(s.GetState().String(), "QUEUE_STATE_"))
		log.Info("The queue is "+state, "reason", s.GetReason(), "message", s.GetMessage())
	}
}

func (n *notices) missingKinds(log *slog.Logger, kinds []string) {
	switch {
	case slices.Equal(kinds, n.unwatched):
	case len(kinds) == 0:
		log.Info("The queue's manifest no longer lacks a kind that this worker watches")
	default:
		log.Warn("The queue's manifest does not watch these kinds, so their changes start no run; add them to spec.watches",
			"kinds", strings.Join(kinds, ", "))
	}
	n.unwatched = kinds
}
