package feed

import (
	"context"
	"slices"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/resync"
)

// continueResync applies the next chunk of the resync under way, and reports whether it did. It waits until
// every gap is stored, because storing a gap restarts the resync.
func (d *Driver) continueResync(ctx context.Context, revision int64) (moved bool, err error) {
	closingGap := func(s *source) bool {
		return s.Started() && !s.Tracker.State().CaughtUp() && s.Status().State == cache.Watching
	}
	if !d.resync.UnderWay() || !d.needs.CanResync(d.config.Clock()) || slices.ContainsFunc(d.sources, closingGap) {
		return false, nil
	}
	chunk := d.resync.Next(d.keysToResync, d.config.BatchSize)
	chunk.Revision = revision
	at, verdict, err := d.config.Store.ContinueResync(ctx, chunk)
	if err != nil {
		return false, err
	}
	d.resync.Answered(at, verdict)
	d.resyncLags = verdict == checkpoint.Lagging
	return verdict == checkpoint.Accepted, nil
}

// keysToResync returns the keys of the `for` objects or, in a queue without those, the keys
// that its watched objects map to now.
func (d *Driver) keysToResync() resync.KeySource {
	if d.needs.For() != nil {
		return forKeys{d}
	}
	var (
		keys    []string
		lookups []checkpoint.Position
	)
	// A kind that this broker lacks is a lookup too. The store then refuses this broker's chunks, and a broker
	// that has the kind does the resync.
	for _, w := range d.needs.Watches {
		if !w.Inputs[0].Kind.Served() {
			lookups = append(lookups, d.lookupsOf(w.Inputs[0])...)
		}
	}
	for _, s := range d.sources {
		objects, version, listed := s.List()
		lookups = append(lookups, listed...)
		for _, o := range objects {
			for _, e := range s.MapListed(cache.Change{New: o, Version: version}).Events {
				keys = append(keys, e.Key)
			}
		}
	}
	return resync.Snapshot(keys, lookups)
}

// forKeys reads the index of the `for` objects, which goes on changing.
type forKeys struct{ *Driver }

func (f forKeys) After(key string, limit int) ([]string, []checkpoint.Position) {
	return f.mapper.Indexes.KeysAfter(key, limit), f.lookupsOf(f.needs.For())
}
