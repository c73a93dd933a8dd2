package checkpoint

import (
	"strings"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
)

// Position is a resourceVersion of a source.
type Position struct {
	Source, Version string
}

// Batch holds the events from one source's changes after From, up to and including To.
type Batch struct {
	// Revision is that of the spec that mapped the changes.
	Revision int64
	// Source names the checkpoint. If it is empty, no checkpoint is read or moved: all
	// events are applied, and only Revision and Lookups are checked.
	Source string
	// Counted says that Source names a count of batches and not a version, because the
	// source's versions have no order. All events are applied, and the count rises by one.
	Counted  bool
	From, To string
	// Newest is the version of the latest change, whether or not it gave a key.
	Newest string
	// Gap says that the changes were found by listing, because their history is
	// gone. From must then be the checkpoint exactly, or empty if there is none.
	Gap bool
	// Events holds at most BatchSize events. Unless Gap is set, one whose
	// Cause.Version is at or below the checkpoint is skipped.
	Events []queue.Event
	// Lookups are the versions of the indexes that mapped the changes.
	Lookups  []Position
	Versions []queue.ReadVersion
	// Opens says that a worker is about to map. It asks for the queue's read versions, once
	// Versions have raised them, and for its roster.
	Opens bool
	// Pass is set when the events do not fit one batch.
	Pass Pass
	// Resync is asked for together with the move of the checkpoint.
	Resync ResyncRequest
}

// ordered reports whether the batch's versions are compared with a checkpoint.
func (b *Batch) ordered() bool { return b.Source != "" && !b.Counted }

// Pass says where a batch belongs in a pass: a series of batches with the same To, for events that do not fit
// in one. All brokers put those events in the same order, so any broker can continue where another stopped.
//
// That order is by key, except that changes with few keys go before those that fan out.
type Pass struct {
	// After is where the previous batch ended, and empty for the first.
	After string
	// More says that another batch follows, so the checkpoint must not move yet.
	More bool
	// Early says that the batch is in the part that goes before the fan-outs.
	Early bool
	// FanOuts is a digest of which changes fan out, if the pass has both parts. Brokers that
	// disagree on that have different orders, so neither may continue the other's pass.
	FanOuts string

	// The rest is for keys that a worker has mapped, which have no order that brokers agree on.

	// End, if set, is the After of the next batch.
	End string
	// Private, if set, names a pass that no other broker can continue. Its first batch replaces any pass that
	// is under way. For declared watches it is the roster's claim, and not the pass, that stops two mappers
	// from doing the same work.
	Private string
}

// earlyMark sorts before every key, since keys have no control characters.
const earlyMark = "\x01"

// PassID is the same for batches that can continue each other.
func (b *Batch) PassID() string {
	switch {
	case b.Pass.Private != "":
		return "private " + b.Pass.Private
	case b.Gap:
		return "gap " + b.To
	case b.Pass.FanOuts != "":
		return b.To + "+" + b.Pass.FanOuts
	}
	return b.To
}

// ReplacesPass reports whether the batch is the first of a private pass.
func (b *Batch) ReplacesPass() bool { return b.Pass.Private != "" && b.Pass.After == "" }

// PassEnd is the After of the next batch, or empty if none follows.
func (b *Batch) PassEnd() string {
	if !b.Pass.More {
		return ""
	}
	if b.Pass.End != "" {
		return b.Pass.End
	}
	last := b.Events[len(b.Events)-1].Key
	if b.Pass.Early {
		return earlyMark + last
	}
	return last
}

// passTarget returns the To of the pass with an ID, unless that is private or the pass of a gap.
func passTarget(id string) (to string, ok bool) {
	to, _, _ = strings.Cut(id, "+")
	return to, queue.Ordered(to)
}

// ResyncRequest says when a batch wants a resync. The numbers are passed to the
// Redis scripts.
type ResyncRequest uint8

// When to resync.
const (
	NoResync ResyncRequest = iota
	// ResyncSoon waits until some time has passed since the last resync started.
	ResyncSoon
	ResyncNow
)

// Verdict is a store's answer to a batch. Nothing is applied unless it is
// Accepted. The numbers are returned by the Redis scripts.
type Verdict uint8

// The verdicts.
const (
	// Accepted says that the batch is applied, or that the checkpoint had passed it.
	Accepted Verdict = iota
	// Diverged says that the checkpoint is not one that the batch continues from.
	Diverged
	// Lagging says that an index was behind what the queue has already applied. The
	// broker has to catch up and map again.
	Lagging
	// PassMoved says that the store's pass is not at the batch's After. The broker has to continue from where
	// the store says that it is.
	PassMoved
	// Busy says that another pass is under way for the source.
	Busy
)

func (v Verdict) String() string {
	return [...]string{"accepted", "diverged", "lagging", "pass-moved", "busy"}[v]
}

// Progress is what a store tells brokers about one checkpoint. It is zero if there is none.
type Progress struct {
	// Version is the checkpoint.
	Version string
	// Newest is the version of the latest change. Unlike Version, a bookmark does not move it.
	Newest string
	// GapEnd is the version at which the latest gap was closed. A change at or below it may
	// never have been stored, although the checkpoint has passed it.
	GapEnd string
}

// Applied answers a Batch.
type Applied struct {
	Verdict Verdict
	// Progress is the checkpoint after the call, and Previous its version before.
	Progress
	Previous string
	// Pass is the ID of the other pass if the verdict is Busy. After is where the batch's own pass has to
	// continue if the verdict is PassMoved.
	Pass, After string
	// Versions, which are by resource, and Roster are set for a batch that Opens and was applied.
	Versions []queue.ReadVersion
	Roster   string
}

// Took reports whether this call, and no earlier one, applied an event of its batch.
func (a *Applied) Took(b *Batch, e *queue.Event) bool {
	if a.Verdict != Accepted {
		return false
	}
	return !b.ordered() || (before(a.Previous, b.To) && (b.Gap || before(a.Previous, e.Cause.Version)))
}

// Forget asks a store to drop a checkpoint, which gives its source a gap.
type Forget struct {
	// Position is the checkpoint. It stays if it has another version by now, unless
	// Version is empty.
	Position
	// UnusedFor, if above zero, keeps a checkpoint that some broker has used more recently.
	UnusedFor time.Duration
	// Resource names a read version to drop with it, and Resync starts a resync with it.
	Resource string
	Resync   bool
}

// before reports whether version a is older than b. The empty version is older than all others.
func before(a, b string) bool { return queue.CompareVersions(a, b) < 0 }

func older(a, b string) string {
	if before(b, a) {
		return b
	}
	return a
}
