package feed

import (
	"context"
	"slices"

	"github.com/reconq/reconq/broker/internal/activation"
	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/checkpoint"
)

// followKinds opens and closes sources as their kinds come and go.
func (d *Driver) followKinds() {
	for _, k := range d.needs.Kinds {
		if k.Removed() {
			d.closeSources(k)
		}
		if k.Follow(d.config.Cluster) {
			d.openSources(k)
			d.Refresh()
		}
	}
}

// openSources gives a kind one source for each scope that its inputs read.
func (d *Driver) openSources(k *activation.Kind) {
	delete(d.emptied, k)
	for _, in := range k.Inputs {
		namespaces := in.Namespaces
		if len(namespaces) == 0 || !k.Resource().Namespaced {
			namespaces = []string{""}
		}
		for _, namespace := range namespaces {
			name := checkpoint.Name(in.Input, namespace)
			i := slices.IndexFunc(d.sources, func(s *source) bool { return s.Tracker.Name == name })
			if i < 0 {
				scope := cache.Scope{Resource: k.Resource(), Namespace: namespace, LabelSelector: in.LabelSelector, FieldSelector: in.FieldSelector}
				i, d.sources = len(d.sources), append(d.sources, newSource(d, name, scope))
				delete(d.leftovers, name)
			}
			d.sources[i].addInput(in)
		}
	}
}

// closeSources gives up a kind that is no longer served, once its last changes are stored.
func (d *Driver) closeSources(k *activation.Kind) {
	ofKind := func(s *source) bool { return s.inputs[0].Kind == k }
	if slices.ContainsFunc(d.sources, func(s *source) bool { return ofKind(s) && (s.Follow() || s.Tracker.HasWork() || s.HasUnread()) }) {
		return
	}
	d.emptied[k] = true
	for _, s := range d.sources {
		if ofKind(s) {
			d.emptied[k] = d.emptied[k] && s.Tracker.State().CaughtUp() && s.Status().Objects == 0
			d.leftovers[s.Tracker.Name] = s.Close()
		}
	}
	d.sources = slices.DeleteFunc(d.sources, ofKind)
	for _, in := range k.Inputs {
		d.mapper.Indexes.Clear(in.Input)
	}
	k.Lose()
}

// sourcesOf returns the open sources of an input.
func (d *Driver) sourcesOf(in *activation.InputUse) (sources []*source) {
	for _, s := range d.sources {
		if slices.Contains(s.inputs, in) {
			sources = append(sources, s)
		}
	}
	return sources
}

// lookupsOf returns the versions that an input's index shows.
func (d *Driver) lookupsOf(in *activation.InputUse) (lookups []checkpoint.Position) {
	if !in.Kind.Served() {
		for _, name := range possibleNames(in) {
			lookups = append(lookups, checkpoint.Position{Source: name})
		}
	}
	for _, s := range d.sourcesOf(in) {
		lookups = append(lookups, s.Tracker.Lookups()...)
	}
	return lookups
}

// possibleNames returns every checkpoint that an input may have, whatever its kind's scope.
func possibleNames(in *activation.InputUse) (names []string) {
	for _, namespace := range append(slices.Clip(in.Namespaces), "") {
		name := checkpoint.Name(in.Input, namespace)
		names = append(names, name, checkpoint.CountName(name))
	}
	return names
}

// checkpointsInUse returns the checkpoints that this broker needs the store to keep. It leaves out those of a
// missing kind, and of an optional watch that is unavailable.
func (d *Driver) checkpointsInUse() (names []string) {
	for _, k := range d.needs.Kinds {
		for _, in := range k.Inputs {
			if !k.Served() && !k.Missing() && !in.Optional {
				names = append(names, possibleNames(in)...)
			}
		}
	}
	for _, s := range d.sources {
		available := s.Listed() && s.Status().State != cache.Refused
		if available || slices.ContainsFunc(s.inputs, func(in *activation.InputUse) bool { return !in.Optional }) {
			names = append(names, s.Tracker.InUse()...)
		}
	}
	return names
}

// retire drops the checkpoints that no broker uses. If such a source comes back, it starts with a gap, and the
// resync corrects whatever was mapped without it.
func (d *Driver) retire(ctx context.Context, checkpoints map[string]checkpoint.Use, inUse []string) error {
	for _, k := range d.needs.Kinds {
		// The checkpoint of a kind that is served is worth keeping, unless work waits for it.
		if !k.Missing() && !d.resyncLags && !slices.ContainsFunc(d.sources, func(s *source) bool { return s.lags }) {
			continue
		}
		// The queue is pending without a kind that it needs, so then nothing is urgent.
		grace := checkpoint.ShortGrace
		if k.Missing() && !d.emptied[k] && slices.ContainsFunc(k.Inputs, func(in *activation.InputUse) bool { return !in.Optional && !in.Via }) {
			grace = checkpoint.LongGrace
		}
		for _, in := range k.Inputs {
			for _, name := range possibleNames(in) {
				f, ok := d.contact.Retire(name, checkpoints[name], grace)
				if !ok || slices.Contains(inUse, name) {
					continue
				}
				// A missing kind's objects were deleted with it. Unless the feed saw those deletes, a resync is
				// needed. If the missing kind is the `for` kind, there is nothing to resync.
				f.Resync = k.Missing() && !d.emptied[k] && !k.Inputs[0].For
				d.config.Logger.Info("dropping the checkpoint of a source that no broker can watch; its return will resync", "source", name)
				if err := d.config.Store.Forget(ctx, f); err != nil {
					return err
				}
				delete(checkpoints, name)
				d.Refresh()
			}
		}
	}
	return nil
}
