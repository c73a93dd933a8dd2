package mapping

import (
	"strings"
	"time"

	"github.com/reconq/reconq/broker/internal/checkpoint"
)

const (
	// waitPatience is how long work waits before this broker tells the others.
	waitPatience = 2 * time.Second
	// gapPatience is how long a resync waits for another watch's gap, whose end would start it anew.
	gapPatience = 5 * time.Second
	// maxErrorBytes bounds a failure's text, which goes into the roster.
	maxErrorBytes = 512
)

// watchProgress is what a watch knows of how its work is going.
type watchProgress struct {
	// working says that the store has taken some mapping since the last report.
	working bool
	// sharedFine is when the work that any broker could do was last seen to be absent or advancing. privateFine
	// is when this broker was last seen to have no work that only it knows of.
	sharedFine, privateFine time.Time
	// lastCaughtUp is when the watch was last seen without a gap, or was made.
	lastCaughtUp time.Time

	lastError string
	// nextLog is when a failure may next be logged.
	nextLog time.Time
}

// observe takes a heartbeat's answer.
func (w *declaredWatch) observe(checkpoints map[string]checkpoint.Use) {
	now, swept := w.Clock(), checkpoints[sweptName(w.name)].Version
	advanced := swept != w.swept
	if w.swept = swept; w.source == nil {
		return
	}
	t := w.source.Tracker
	was := t.Checkpoint()
	if w.source.Observe(checkpoints); t.Checkpoint() != was {
		w.source.Advanced()
		advanced = true
	}
	if advanced || !t.HasChanges() && !w.resyncing() {
		w.sharedFine = now
	}
	if !w.hasPrivateWork() {
		w.privateFine = now
	}
	if t.State().CaughtUp() {
		w.lastCaughtUp = now
	}
}

// hasPrivateWork reports whether the watch holds changes that no other broker may know of.
func (w *declaredWatch) hasPrivateWork() bool {
	return w.source != nil && (w.source.Tracker.HasPrivateWork() || len(w.aside.entries) > 0)
}

// awaitsGaps reports whether some watch is about to ask for a resync.
func (d *DeclaredDriver) awaitsGaps() bool {
	for _, w := range d.watches {
		caughtUp := w.source != nil && w.source.Tracker.State().CaughtUp()
		if !caughtUp && !w.status().Refused && d.Clock().Sub(w.lastCaughtUp) < gapPatience {
			return true
		}
	}
	return false
}

// setAside returns how many changes wait for another try.
func (w *declaredWatch) setAside() int {
	if w.sweep != nil {
		return len(w.aside.entries) + len(w.sweep.aside.entries)
	}
	return len(w.aside.entries)
}

// noteFailure keeps an error for describe, and logs at most one in a minute.
func (w *declaredWatch) noteFailure(what, text string) {
	w.lastError = strings.ToValidUTF8(text[:min(len(text), maxErrorBytes)], "")
	if now := w.Clock(); !now.Before(w.nextLog) {
		w.nextLog = now.Add(time.Minute)
		w.Logger.Warn(what, "watch", w.name, "error", w.lastError)
	}
}
