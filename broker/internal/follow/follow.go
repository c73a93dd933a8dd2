// Package follow joins a subscription to a checkpoint's tracker. It is what all of a queue's
// sources have in common, whether rules or workers find their keys.
package follow

import (
	"context"
	"log/slog"
	"time"

	"github.com/reconq/reconq/broker/internal/activation"
	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/store"
)

// SourceCluster is what a source reads. No method waits for the API server.
type SourceCluster interface {
	activation.KindFinder
	// Probe starts a consistent read of a scope's version. The channel gets the answer, which
	// is empty if there is none.
	Probe(scope cache.Scope) <-chan string
}

// SourceStore is the part of a queue's store that its sources use.
type SourceStore interface {
	store.Checkpoints
	store.Rosters
}

// Surroundings holds the dependencies that a queue's sources share.
type Surroundings struct {
	Store   SourceStore
	Cluster SourceCluster
	Clock   func() time.Time
	// BatchSize is at most queue.BatchSize.
	BatchSize int
	Logger    *slog.Logger
}

// Follower is one scope as one queue reads it. It belongs to one goroutine.
type Follower struct {
	Scope   cache.Scope
	Tracker *checkpoint.Tracker
	// Full asks for whole objects, and OnUpdate is given each update before the tracker.
	// They may be set until the first call of Follow.
	Full     bool
	OnUpdate func(*cache.Update)

	around *Surroundings
	// sub is nil until the store has said where the checkpoint is.
	sub   cache.Reader
	stage stage

	// probe delivers the result of the probe under way, and is nil if there is none. probed is the checkpoint
	// that it checks.
	probe  <-chan string
	probed string
	// oldest and latest are when the first and the last update that is not stored reached the broker.
	oldest, latest time.Time
}

// stage is how far a source has come since it was opened. It never falls.
type stage uint8

const (
	// listed means that it has had a list.
	listed stage = iota + 1
	// started means that the store has had everything up to one of its lists.
	started
)

// New returns a source whose checkpoint has the given name. It does no I/O.
func New(around *Surroundings, name string, scope cache.Scope, left checkpoint.Leftovers) *Follower {
	of := checkpoint.Followed{Name: name, Resource: scope.Resource.GroupResource(), BatchSize: around.BatchSize}
	return &Follower{Scope: scope, Tracker: checkpoint.NewTracker(of, left), around: around}
}

// Listed reports whether the source has had a list.
func (s *Follower) Listed() bool { return s.stage >= listed }

// Started reports whether the store has, at some time, had everything up to one of its lists.
func (s *Follower) Started() bool { return s.stage == started }

// MarkStarted makes a source that has been listed count as started.
func (s *Follower) MarkStarted() {
	if s.Listed() {
		s.stage = started
	}
}

// Status describes the list and watch behind the source.
func (s *Follower) Status() cache.SubscriptionStatus {
	if s.sub == nil {
		return cache.SubscriptionStatus{State: cache.Syncing}
	}
	return s.sub.Status()
}

// List returns the newest state at hand, and the positions that the store has to check before
// it takes anything that was made from that state.
func (s *Follower) List() (objects []*cache.Object, version string, lookups []checkpoint.Position) {
	if s.Listed() {
		objects, version = s.sub.List()
	}
	// The objects come from the cache, so use the cache's version. An empty version stays empty: it means that
	// the tracker does not trust the cache.
	for _, l := range s.Tracker.Lookups() {
		if l.Version != "" {
			l.Version = version
		}
		lookups = append(lookups, l)
	}
	return objects, version, lookups
}

// Observe takes a heartbeat's answer.
func (s *Follower) Observe(checkpoints map[string]checkpoint.Use) {
	t, now := s.Tracker, s.around.Clock()
	defer s.noteState(t.State())
	t.Observe(now, checkpoints[t.Name].Progress, checkpoints[checkpoint.CountName(t.Name)].Version)
	if s.probe != nil {
		return
	}
	if version, ok := t.WantsProbe(now); ok {
		s.probe, s.probed = s.around.Cluster.Probe(s.Scope), version
	}
}

// Follow gives the tracker what the cluster has for it, and reports whether there was anything.
func (s *Follower) Follow() bool {
	t := s.Tracker
	select {
	case current := <-s.probe:
		t.Probed(s.probed, current)
		s.probe = nil
	default:
	}
	for t.State() == checkpoint.Rewinding && s.read(t.BatchSize) {
	}
	switch {
	case t.State() != checkpoint.Rewinding:
		return t.Room() > 0 && s.read(t.Room())
	case s.sub == nil:
		s.sub = s.around.Cluster.Subscribe(s.Scope, cache.SubscribeOptions{Full: s.Full, From: t.Rewind()})
	default:
		s.sub.Rewind(t.Rewind())
	}
	return true
}

// read passes on the next update, if there is one.
func (s *Follower) read(limit int) bool {
	if s.sub == nil {
		return false
	}
	now, received := s.around.Clock(), s.sub.UnreadSince()
	u, ok := s.sub.Next(limit)
	if !ok {
		return false
	}
	if received.IsZero() {
		received = now
	}
	if s.latest = received; !s.Tracker.HasChanges() {
		s.oldest = received
	}
	if u.Listed {
		s.stage = max(s.stage, listed)
	}
	if s.OnUpdate != nil {
		s.OnUpdate(&u)
	}
	defer s.noteState(s.Tracker.State())
	s.Tracker.Read(now, &u)
	return true
}

// ForgetIfRestored drops a checkpoint from before a restore of etcd, and reports whether it did.
func (s *Follower) ForgetIfRestored(ctx context.Context) (bool, error) {
	f, ok := s.Tracker.WantsForget()
	if !ok {
		return false, nil
	}
	if err := s.around.Store.Forget(ctx, f); err != nil {
		return false, err
	}
	s.around.Logger.Warn("the cluster went back in time, as after a restore of etcd; resyncing", "source", s.Tracker.Name)
	defer s.noteState(s.Tracker.State())
	s.Tracker.Forgot()
	return true, nil
}

// Answered is [checkpoint.Tracker.Answered].
func (s *Follower) Answered(b *checkpoint.Batch, answer *checkpoint.Applied) (moved bool) {
	if answer.Verdict == checkpoint.Accepted && !b.Pass.More {
		s.Advanced()
	}
	defer s.noteState(s.Tracker.State())
	return s.Tracker.Answered(s.around.Clock(), b, answer)
}

// Advanced records that the oldest changes are in the store, which ends their lag.
func (s *Follower) Advanced() { s.oldest = s.latest }

// noteState logs a change of the tracker's state, and marks the source as started once it has caught up.
func (s *Follower) noteState(was checkpoint.TrackerState) {
	t, log := s.Tracker, s.around.Logger
	switch state := t.State(); {
	case state == was:
	case state.CaughtUp():
		s.MarkStarted()
	case state == checkpoint.Rewinding && was == checkpoint.Following:
		log.Warn("the store's checkpoint is not where this broker left it, as after a loss of writes; resuming from it", "source", t.Name, "checkpoint", t.Checkpoint())
	case state == checkpoint.Gap && t.Checkpoint() != "":
		log.Warn("the history since the checkpoint is gone; resyncing", "source", t.Name, "checkpoint", t.Checkpoint(), "listed", t.ReadTo())
	case state == checkpoint.UnorderedGap:
		log.Info("the source's versions have no order, so every broker stores its changes; resyncing", "source", t.Name)
	}
}

// Close ends the subscription, and returns the changes that are not stored.
func (s *Follower) Close() checkpoint.Leftovers {
	if s.sub == nil {
		return s.Tracker.End()
	}
	defer s.sub.Close()
	drain := func() {
		for u, ok := s.sub.Next(s.Tracker.BatchSize); ok; u, ok = s.sub.Next(s.Tracker.BatchSize) {
			s.Tracker.Read(s.around.Clock(), &u)
		}
	}
	drain()
	// A subscription that has fallen behind its cache waits for a replay. A list of the newest
	// state comes at once, with the deletes that the cache has kept for it.
	if s.HasUnread() {
		s.sub.Rewind("")
		drain()
	}
	return s.Tracker.End()
}

// HasUnread reports whether the cache has more than the tracker has been given.
func (s *Follower) HasUnread() bool { return s.sub != nil && !s.sub.UnreadSince().IsZero() }

// BehindSince returns when the broker received the oldest change that is not stored yet. That includes changes
// that are still unread, since a follower reads little while the store is unreachable.
func (s *Follower) BehindSince() (since time.Time, behind bool) {
	switch {
	case s.sub == nil:
	case s.Tracker.HasChanges():
		since = s.oldest
	default:
		since = s.sub.UnreadSince()
	}
	return since, !since.IsZero()
}
