package feed

import (
	"log/slog"
	"sync"
	"time"

	"github.com/reconq/reconq/broker/internal/activation"
	"github.com/reconq/reconq/broker/internal/mapping"
	"github.com/reconq/reconq/broker/internal/queue"
)

// board is where a feed's goroutine posts the queue's state for others to read.
type board struct {
	onStatus func(activation.Status)
	log      *slog.Logger

	mu sync.Mutex
	// status is nil until the first is published.
	status   *activation.Status
	watches  []activation.WatchDescription
	declared mapping.DeclaredState

	// logged is how many failed expressions the log has told of, and nextLog when it may again.
	logged  uint64
	nextLog time.Time
}

// logFailures warns of failed expressions, at most once a minute.
func (b *board) logFailures(watches []activation.WatchDescription) {
	var failures uint64
	for _, w := range watches {
		failures += w.Errors
	}
	if failures == b.logged || time.Now().Before(b.nextLog) {
		return
	}
	b.logged, b.nextLog = failures, time.Now().Add(time.Minute)
	for _, w := range watches {
		if w.Errors > 0 {
			b.log.Warn("a watch's rules have failed on some objects", "watch", w.Input.Watch, "failures", w.Errors, "error", queue.CleanError(w.LastError))
		}
	}
}

func (b *board) publish(status activation.Status, watches []activation.WatchDescription) {
	b.mu.Lock()
	old := b.status
	b.status, b.watches = &status, watches
	b.mu.Unlock()
	b.logFailures(watches)
	if old != nil && *old == status {
		return
	}
	b.onStatus(status)
	if status == activation.Active {
		b.log.Info("the queue is active")
	} else if status.Reason != activation.Starting.Reason && (old == nil || status.Reason != old.Reason) {
		b.log.Warn("the queue is pending", "reason", status.Reason, "message", status.Message)
	}
}

func (b *board) read() (activation.Status, []activation.WatchDescription) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return *b.status, b.watches
}

func (b *board) publishDeclared(declared mapping.DeclaredState) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.declared = declared
}

func (b *board) readDeclared() mapping.DeclaredState {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.declared
}
