package storetest

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/resync"
)

// In a script, earlyWord stands for the mark of a position in the early part of a pass.
const earlyWord, earlyMark = "early:", "\x01"

// apply sends a batch of events, each written key@version. Its source is "pods"
// unless it names another, or "" for versions that have no order.
func (r *runner) apply() (phrase, error) {
	b := checkpoint.Batch{
		Revision: r.revision(), Source: "pods", From: r.text("from"), To: r.text("to"), Newest: r.text("newest"), Gap: r.flag("gap"),
		Lookups: r.lookups(), Versions: r.readVersions("versions"), Counted: r.flag("counted"),
		Pass:   checkpoint.Pass{After: r.text("after"), More: r.flag("more"), Early: r.flag("early"), FanOuts: r.text("fanOuts")},
		Resync: choose(r, "resync", map[string]checkpoint.ResyncRequest{"": checkpoint.NoResync, "soon": checkpoint.ResyncSoon, "now": checkpoint.ResyncNow}),
	}
	override(r, r.text, map[string]*string{"source": &b.Source})
	b.Pass.After = strings.Replace(b.Pass.After, earlyWord, earlyMark, 1)
	for _, word := range r.words() {
		key, version, _ := strings.Cut(word, "@")
		b.Events = append(b.Events, queue.Event{Key: key, Cause: queue.Cause{Event: queue.ByUpdate, Version: version}})
	}
	applied, err := r.q.Apply(r.t.Context(), b)
	return say(applied.Verdict.String()).with("checkpoint", applied.Version).with("newest", applied.Newest).with("gapEnd", applied.GapEnd).
		with("previous", applied.Previous).with("pass", applied.Pass).with("after", strings.Replace(applied.After, earlyMark, earlyWord, 1)), err
}

// revision is that of the spec in force, or of the one that the field spec names.
func (r *runner) revision() int64 {
	return cmp.Or(r.specs[r.text("spec")].Revision, r.spec.Revision)
}

func (r *runner) lookups() (positions []checkpoint.Position) {
	for _, v := range r.readVersions("lookups") {
		positions = append(positions, checkpoint.Position{Source: v.Resource, Version: v.Version})
	}
	return positions
}

// positions says that the given sources are in use, and answers with every checkpoint and the resync.
func (r *runner) positions() (phrase, error) {
	at, err := r.q.Positions(r.t.Context(), r.words())
	sources := slices.Sorted(maps.Keys(at.Checkpoints))
	var words []string
	for _, source := range sources {
		words = append(words, source+"@"+at.Checkpoints[source].Version)
	}
	answer := say(words...)
	for _, source := range sources {
		answer = answer.with("gapEnd", at.Checkpoints[source].GapEnd).with("unused", at.Checkpoints[source].Unused)
	}
	return r.withResync(answer, at.Resync), err
}

// withResync numbers resyncs from 1, in the order that they are seen. Zero is none.
func (r *runner) withResync(p phrase, at resync.Progress) phrase {
	if at.ID != 0 && !slices.Contains(r.resyncs, at.ID) {
		r.resyncs = append(r.resyncs, at.ID)
	}
	return p.with("resync", slices.Index(r.resyncs, at.ID)+1).with("after", at.After)
}

// forget drops source@version, whose resource has the source's name.
func (r *runner) forget() (phrase, error) {
	source, version, _ := strings.Cut(r.word(), "@")
	return say("ok"), r.q.Forget(r.t.Context(), checkpoint.Forget{
		Position: checkpoint.Position{Source: source, Version: version}, Resource: source, UnusedFor: r.duration("unused"), Resync: r.flag("resync"),
	})
}

func (r *runner) startResync() (phrase, error) { return say("ok"), r.q.StartResync(r.t.Context()) }

// chunk continues a resync with the given keys.
func (r *runner) chunk() (phrase, error) {
	c := resync.Chunk{Revision: r.revision(), Keys: r.words(), More: r.flag("more"), Lookups: r.lookups()}
	c.From.After = r.text("after")
	if n := r.number("resync"); n > 0 {
		c.From.ID = r.resyncs[n-1]
	}
	at, verdict, err := r.q.ContinueResync(r.t.Context(), c)
	return r.withResync(say(verdict.String()), at), err
}
