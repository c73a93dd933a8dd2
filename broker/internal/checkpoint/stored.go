package checkpoint

import (
	"strconv"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
)

const (
	// PassStall is how long a pass may stand still before another can replace it.
	PassStall = 2 * time.Second
	// TTL is how long a checkpoint outlasts the last broker that used it, counted only
	// while some broker serves the queue.
	TTL = time.Hour
)

// Stored is a checkpoint as a store keeps it. The zero value is no checkpoint. The Redis
// scripts repeat these methods in Lua, in the same words.
type Stored struct {
	// Newest and GapEnd are never above Version.
	Progress

	// unusedSince is when a broker first served the queue without this source, since the
	// last time that one served it with the source. It is zero while the source is in use.
	unusedSince queue.Time

	// pass is the ID of the pass under way, or empty. The events of that pass are applied up
	// to after, and the last of them were applied at moved.
	pass, after string
	moved       queue.Time
}

// Apply judges a batch, and moves the checkpoint if it is accepted. The store must then
// apply the events that the answer Took. It must also do as Versions asks if taken is
// set, and as Resync asks if no batch follows. lagging says that a lookup is Behind.
func (s *Stored) Apply(now queue.Time, b *Batch, lagging bool) (answer Applied, taken bool) {
	answer.Previous = s.Version
	switch {
	case b.ordered() && !before(s.Version, b.To):
		answer.Verdict = Accepted
	case b.ordered() && !s.leadsTo(b):
		answer.Verdict = Diverged
	case lagging:
		answer.Verdict = Lagging
	case b.ordered() && !b.ReplacesPass() && s.busy(now, b):
		answer.Verdict, answer.Pass = Busy, s.pass
	case b.ordered() && !b.ReplacesPass() && s.standing(b) != b.Pass.After:
		answer.Verdict, answer.After = PassMoved, s.standing(b)
	default:
		s.take(now, b)
		taken = true
	}
	answer.Progress = s.Progress
	return answer, taken
}

// leadsTo reports whether no change lies between the checkpoint and a batch.
func (s *Stored) leadsTo(b *Batch) bool {
	if b.Gap {
		return s.Version == b.From
	}
	return s.Version != "" && !before(s.Version, b.From)
}

// busy reports whether another pass than the batch's is still moving. A batch that moved
// the checkpoint now would make that pass start again, and repeat its events.
func (s *Stored) busy(now queue.Time, b *Batch) bool {
	return s.pass != "" && s.pass != b.PassID() && s.moved <= now && now < s.moved.Add(PassStall)
}

// standing returns the After that the next batch of b's pass must have.
func (s *Stored) standing(b *Batch) string {
	if s.pass != b.PassID() {
		return ""
	}
	return s.after
}

func (s *Stored) take(now queue.Time, b *Batch) {
	switch {
	case b.Source == "":
	case b.Counted:
		count, _ := strconv.Atoi(s.Version) // No checkpoint is a count of zero.
		s.Version = strconv.Itoa(count + 1)
		s.Newest = s.Version
	case b.Pass.More:
		s.pass, s.after, s.moved = b.PassID(), b.PassEnd(), now
	default:
		s.Version, s.pass, s.after, s.moved = b.To, "", "", 0
		if before(s.Newest, b.Newest) {
			s.Newest = b.Newest
		}
		if b.Gap {
			s.GapEnd = b.To
		}
	}
}

// Behind reports whether an index at a version lacks a change that the queue has applied. A batch that was
// mapped with that index must be refused. For example, a slow broker does not yet know that a Site refers to a
// Secret, and maps the Secret's change to no key. Its batch would move the Secrets' checkpoint past that
// change, and the key that a faster broker has found would be skipped.
func (s *Stored) Behind(index string) bool { return before(index, s.Newest) }

// Use records whether a broker that serves the queue now uses the source. It returns for how
// long no broker has. The store drops the checkpoint once that reaches TTL.
func (s *Stored) Use(now queue.Time, used bool) (unused time.Duration) {
	if used {
		s.unusedSince = 0
	} else if s.unusedSince == 0 {
		s.unusedSince = now
	}
	return s.unusedFor(now)
}

func (s *Stored) unusedFor(now queue.Time) time.Duration {
	if s.unusedSince == 0 {
		return 0
	}
	return time.Duration(max(0, now-s.unusedSince)) * time.Microsecond
}

// Forgets reports whether the conditions of a request to drop the checkpoint are met.
func (s *Stored) Forgets(now queue.Time, f *Forget) bool {
	return (f.Version == "" || f.Version == s.Version) && s.unusedFor(now) >= f.UnusedFor
}
