package serving

import (
	"errors"
	"log/slog"
	"sync"

	"github.com/reconq/reconq/broker/internal/activation"
	"github.com/reconq/reconq/broker/internal/refusal"
)

// health is how the queue's last round with the store went.
type health struct {
	name string
	log  *slog.Logger

	mu sync.Mutex
	// trouble is why the round failed, or says that there has been none. failed tells which.
	trouble error
	failed  bool
}

// note records how a round went, and logs a change.
func (h *health) note(err error) {
	err = refusal.FromStore(h.name, err)
	h.mu.Lock()
	defer h.mu.Unlock()
	if err != nil && !h.failed {
		h.log.Error("the queue cannot use the store", "error", err)
	} else if err == nil && h.failed {
		h.log.Info("the queue can use the store again")
	}
	h.trouble, h.failed = err, err != nil
}

func (h *health) last() (failed bool, trouble error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.failed, h.trouble
}

// Usable says why the queue cannot take requests yet.
func (q *Instance) Usable() error {
	if _, trouble := q.health.last(); q.revision() == 0 && q.Refused() == nil {
		return trouble
	}
	return nil
}

// Reachable says why the last call to the store did not reach it.
func (q *Instance) Reachable() error {
	// One queue in a newer format must not take the others out of service.
	if failed, trouble := q.health.last(); failed && errors.Is(trouble, refusal.ErrUnavailable) {
		return trouble
	}
	return nil
}

// Started says which first answer the queue still waits for.
func (q *Instance) Started() error {
	_, trouble := q.health.last()
	if errors.Is(trouble, refusal.ErrUnavailable) {
		return trouble
	}
	if status, _ := q.Describe(); trouble == nil && status.GetReason() == activation.Starting.Reason {
		return refusal.New(refusal.ErrUnavailable, "queue %q is starting: %s", q.Name, status.GetMessage())
	}
	return nil
}
