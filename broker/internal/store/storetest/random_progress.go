package storetest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/resync"
	"github.com/reconq/reconq/broker/internal/store"
)

func (h *randomRun) randomProgress() {
	ctx := h.t.Context()
	switch n := h.rand.IntN(20); {
	case n < 15:
		h.apply(h.randomBatch())
	case n < 18:
		h.continueResync()
	case n < 19:
		h.do("start resync", func(q store.Queue) error { return q.StartResync(ctx) })
	default:
		source := pick(h, sources...)
		at := checkpoint.Forget{
			Position: checkpoint.Position{Source: source, Version: pick(h, h.positions.Checkpoints[source].Version, "1", "")},
			Resource: source, UnusedFor: maybe(h, time.Second), Resync: h.oneIn(4),
		}
		h.do(fmt.Sprint("forget ", at), func(q store.Queue) error { return q.Forget(ctx, at) })
	}
	if h.oneIn(4) {
		h.swapRoster()
	}
	used := pick(h, sources, sources, sources, sources[:1])
	h.positions, _ = both(h, fmt.Sprint("positions ", used), func(q store.Queue) (store.Positions, error) { return q.Positions(ctx, used) })
}

func (h *randomRun) swapRoster() {
	rosters := []string{"", "a", "b"}
	swap := maybe(h, &store.RosterSwap{Old: []byte(pick(h, rosters...)), New: []byte(pick(h, rosters[1:]...)), Resync: h.oneIn(2)})
	both(h, fmt.Sprintf("roster %+v", swap), func(q store.Queue) (string, error) {
		roster, now, err := q.Roster(h.t.Context(), swap)
		return fmt.Sprint(string(roster), now), err
	})
}

func (h *randomRun) lookups() []checkpoint.Position {
	return maybe(h, []checkpoint.Position{{Source: pick(h, sources...), Version: pick(h, "1", "999999")}})
}

// randomBatch mostly continues from the checkpoint, or continues the last batch's pass.
func (h *randomRun) randomBatch() checkpoint.Batch {
	b := h.batch
	if b.Pass.More && h.oneIn(2) {
		b.Pass.After = pick(h, b.PassEnd(), b.PassEnd(), "")
	} else {
		b = checkpoint.Batch{Source: pick(h, "pods", "pods", "pods", "sites", "")}
		stored, _ := strconv.Atoi(h.positions.Checkpoints[b.Source].Version)
		from := max(0, stored+pick(h, 0, 0, 0, 0, -2, 2))
		if from > 0 {
			b.From = strconv.Itoa(from)
		}
		b.To, b.Gap = strconv.Itoa(from+pick(h, 1, 3, 8)), from == 0 || h.oneIn(6)
		b.Newest, b.Counted, b.Pass.FanOuts = pick(h, b.To, ""), b.Source == "sites" && h.oneIn(3), maybe(h, "digest")
		b.Pass.Private = pick(h, "", "", "A", "B")
	}
	b.Revision = h.spec.Revision - pick[int64](h, 0, 0, 0, 0, 0, 0, 0, 1)
	b.Lookups, b.Versions, b.Resync = h.lookups(), h.readVersions(), maybe(h, pick(h, checkpoint.ResyncSoon, checkpoint.ResyncNow))
	to, _ := strconv.Atoi(b.To)
	b.Events = some(h, 3, func() queue.Event {
		e := h.randomEvent()
		e.Cause.Version = strconv.Itoa(max(1, to-h.rand.IntN(3)))
		return e
	})
	slices.SortFunc(b.Events, func(x, y queue.Event) int { return strings.Compare(x.Key, y.Key) })
	b.Pass.More, b.Pass.Early = len(b.Events) > 0 && h.oneIn(2), h.oneIn(3)
	b.Pass.End, b.Opens = maybe(h, pick(h, "1", "a/b\x00c")), h.oneIn(3)
	return b
}

func (h *randomRun) apply(b checkpoint.Batch) {
	ctx := h.t.Context()
	before, _ := both(h, "positions", func(q store.Queue) (store.Positions, error) { return q.Positions(ctx, sources) })
	type answer struct {
		Applied   checkpoint.Applied
		Exchanged queue.Exchanged
	}
	var wakes []queue.Time
	request, exchanges := h.randomExchange(), h.oneIn(3)
	request.Events = nil
	got, ok := both(h, fmt.Sprintf("apply %+v, exchange %v %+v", b, exchanges, request), func(q store.Queue) (a answer, err error) {
		if !exchanges {
			a.Applied, err = q.Apply(ctx, b)
			return a, err
		}
		a.Applied, a.Exchanged, err = q.ApplyAndExchange(ctx, b, request)
		wakes, a.Exchanged.WakeAt = append(wakes, a.Exchanged.WakeAt), 0
		return a, err
	})
	if h.reach(got.Applied.Verdict.String(), ok); !ok {
		return
	}
	stored := before.Checkpoints[b.Source].Version
	if b.Counted {
		stored = ""
	}
	if got.Applied.Verdict == checkpoint.Accepted && queue.CompareVersions(stored, b.To) < 0 {
		h.batch = b
		request.Events = slices.DeleteFunc(slices.Clone(b.Events), func(e queue.Event) bool { return !b.Gap && queue.CompareVersions(e.Cause.Version, stored) <= 0 })
	}
	if !exchanges {
		h.model.accepted(request.Events...)
		return
	}
	if got.Exchanged.TookEvents != (len(request.Events) > 0) {
		h.fail("the batch has %d new events, and the exchange took them: %v", len(request.Events), got.Exchanged.TookEvents)
	}
	h.reach("changes in an exchange", got.Exchanged.TookEvents)
	h.checkExchange(request, got.Exchanged, wakes)
}

func (h *randomRun) continueResync() {
	type answer struct {
		At      resync.Progress
		Verdict checkpoint.Verdict
	}
	c := resync.Chunk{Revision: h.spec.Revision, From: h.positions.Resync, Keys: some(h, 4, h.key), More: h.oneIn(2), Lookups: h.lookups()}
	slices.Sort(c.Keys)
	got, ok := both(h, fmt.Sprintf("continue resync %+v", c), func(q store.Queue) (a answer, err error) {
		a.At, a.Verdict, err = q.ContinueResync(h.t.Context(), c)
		return a, err
	})
	if ok && got.Verdict == checkpoint.Accepted {
		for _, key := range c.Keys {
			h.reach("resync chunk", true)
			h.model.accepted(resync.Event(key))
		}
	}
}
