package feed

import (
	"context"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/source"
)

const (
	// probeInterval spaces the checks for a restored etcd, which cost a list each.
	probeInterval = 30 * time.Second
	// lagPatience is how long another broker has to map what this one cannot.
	lagPatience = 5 * time.Second
)

// heartbeat compares each stream with its checkpoint, and learns of a resync.
func (f *Feed) heartbeat(ctx context.Context) error {
	at, err := f.positions(ctx)
	if err != nil {
		return err
	}
	f.resync = at.Resync
	for s := range f.streams() {
		checkpoint := at.Checkpoints[s.id]
		switch {
		case s.sub == nil:
			f.subscribe(s, checkpoint)
		case queue.CompareVersions(checkpoint, s.position) < 0:
			f.log.Warn("the store has lost writes; resuming from its checkpoint", "source", s.id, "checkpoint", checkpoint, "had", s.position)
			f.subscribe(s, checkpoint)
		case queue.Ordered(s.indexed) && queue.CompareVersions(s.indexed, checkpoint) < 0 && time.Now().After(s.probeAt):
			s.probeAt = time.Now().Add(probeInterval)
			f.running.Go(func() { f.probe(ctx, s, checkpoint) })
		}
	}
	return nil
}

func (f *Feed) positions(ctx context.Context) (queue.Positions, error) {
	var ids []string
	for _, in := range f.inputs {
		ids = append(ids, in.sourceIDs()...)
	}
	return f.store.Positions(ctx, ids)
}

// probe drops a checkpoint that is ahead of the cluster, as after a restore of etcd;
// until the cluster passed it, every event would count as applied. A stream that is
// behind proves nothing. A consistent list, begun after the checkpoint was read, does.
func (f *Feed) probe(ctx context.Context, s *stream, checkpoint string) {
	current, err := f.cluster.CurrentVersion(ctx, s.scope)
	if err != nil || !queue.Ordered(current) || queue.CompareVersions(current, checkpoint) >= 0 {
		return
	}
	f.log.Warn("the cluster is behind the checkpoint, as after a restore of etcd; resyncing", "source", s.id, "checkpoint", checkpoint, "cluster", current)
	// Should this fail, the next probe finds the same.
	_ = f.store.Forget(ctx, queue.Position{Source: s.id, Version: checkpoint}, s.scope.Resource.GroupResource())
	f.Refresh()
}

// lag handles work that the store refused because an index is behind. That mends
// itself while the index is being watched, or while any other broker can do the
// work. Failing both, as when a kind was removed for good, the index's checkpoint is
// given up. That lets the work through, and makes a gap of the kind's return.
func (f *Feed) lag(ctx context.Context, s *stream, w *work) error {
	if w.laggingSince.IsZero() {
		w.laggingSince = time.Now()
	}
	if time.Since(w.laggingSince) < lagPatience {
		return nil
	}
	w.laggingSince = time.Now()
	var stuck []string
	for _, in := range f.lookupsOf(s) {
		if !in.watching() {
			stuck = append(stuck, in.sourceIDs()...)
		}
	}
	at, err := f.positions(ctx)
	if err != nil {
		return err
	}
	for _, id := range stuck {
		if checkpoint := at.Checkpoints[id]; checkpoint != "" {
			f.log.Warn("giving up the checkpoint of a source that cannot be watched; its return will resync", "source", id)
			if err := f.store.Forget(ctx, queue.Position{Source: id, Version: checkpoint}, ""); err != nil {
				return err
			}
		}
	}
	return nil
}

// continueResync applies the next chunk of the resync under way, and reports whether
// it did. It waits for every gap to be in the store, as each would start it anew.
func (f *Feed) continueResync(ctx context.Context) (moved bool, err error) {
	if f.resync.ID == 0 || !f.settled() {
		return false, nil
	}
	chunk := queue.ResyncChunk{Revision: f.revision.Load(), From: f.resync, Keys: f.mapper.KeysAfter(f.resync.After, queue.BatchSize)}
	chunk.More = len(chunk.Keys) == queue.BatchSize
	if f.hasFor() {
		chunk.Lookups = f.watches[0].inputs[0].positions()
	}
	at, verdict, err := f.store.ContinueResync(ctx, chunk)
	if err != nil {
		return false, err
	}
	if moved = verdict == queue.Accepted; !moved {
		// Leave it to the broker that is ahead, until the next heartbeat.
		at = queue.Resync{}
	}
	f.resync = at
	return moved, nil
}

// settled says whether every watch has either caught up or cannot.
func (f *Feed) settled() bool {
	for _, w := range f.watches {
		obstacle := w.obstacle()
		if obstacle != nil && (w.inputs[0].For || f.awaits(w, obstacle)) {
			return false
		}
	}
	for s := range f.streams() {
		if s.caughtUpOnce && !s.caughtUp && s.sub.Status().State == source.Watching {
			return false
		}
	}
	return true
}
