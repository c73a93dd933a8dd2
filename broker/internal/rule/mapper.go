package rule

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/cause"
	"github.com/reconq/reconq/broker/internal/cluster"
	"github.com/reconq/reconq/broker/internal/queue"
)

// Served holds the kinds that the cluster serves. A kind that is absent is not served.
type Served map[schema.GroupVersionKind]cluster.Resource

func (s Served) has(in *Input) bool {
	_, found := s[in.GVK]
	return found
}

// Mapper turns changes into queue events. It only reads its fields, so a change
// may be mapped again. An input maps to nothing while its own kind or the for
// kind is not served.
type Mapper struct {
	Indexes *Indexes
	Served  Served
}

// Mapped is what came of one change.
type Mapped struct {
	// Events has valid keys, and at most one event per key and timing.
	Events []queue.Event
	// Merged says that events were left out because later changes give them too.
	// Such a change was not dropped, even if it has no events left.
	Merged bool
	// Resync says that keys may be missing, because a keys expression failed.
	Resync bool
	// Err is the first error, to count and show. The rest stands in spite of it.
	Err error
}

// Map filters an input's changes by the triggers and finds their keys. It
// returns one result for each change, in order.
//
// A change with more than mergeAbove events leaves out each one that a later
// change gives too, with the same key and effect. So a checkpoint may pass a
// Merged change only once the events of all the later changes are stored.
func (m Mapper) Map(in *Input, changes []cache.Change) []Mapped {
	results := make([]Mapped, len(changes))
	var later laterChanges
	for i, c := range slices.Backward(changes) {
		results[i] = m.mapChange(in, c, false, &later)
		later.merge(&results[i], results[i+1:])
	}
	return results
}

// MapListed maps a change that was found by listing, whose Old may be nil
// though the object is not new. It skips the triggers: each key is ready now,
// at priority 0, as Bypass.
func (m Mapper) MapListed(in *Input, c cache.Change) Mapped { return m.mapChange(in, c, true, nil) }

// mapChange maps one change. If later is not nil, it skips the searches of an
// index whose events the later changes already have.
func (m Mapper) mapChange(in *Input, raw cache.Change, listed bool, later *laterChanges) Mapped {
	if primary := in.rules.primary; !m.Served.has(in) || primary != nil && !m.Served.has(primary) {
		return Mapped{}
	}
	var out collector
	parts := changesOf(raw)
	// The delete and the create of a replaced object can combine into a third
	// effect, so its events do not follow from any one search.
	if len(parts) == 1 {
		out.later = later
	}
	for _, c := range parts {
		_, event := c.kind()
		if listed && event != queue.ByDelete {
			event = queue.ByList
		}
		out.cause = queue.Cause{Watch: in.Watch, Event: event, Object: c.latest().Key(), Version: raw.Version}
		out.undescribed = &c
		switch {
		case in.For:
			m.mapFor(in, c, listed, &out)
		case in.Via:
			m.mapVia(in, c, &out)
		default:
			m.mapWatched(in, c, listed, &out)
		}
	}
	return out.Mapped
}

func (m Mapper) mapFor(in *Input, c change, listed bool, out *collector) {
	key := c.latest().Key()
	relinked, err := in.rules.relinked(c)
	if err != nil {
		out.Resync = true
		out.fail(err)
	}
	e, matched := in.decide(m.Served[in.GVK], c, listed, out)
	if c.before == nil {
		relinked = relinked || slices.ContainsFunc(in.rules.inputs, func(other *Input) bool {
			return other.needsRunAtCreate(m.Served[other.GVK], matched)
		})
	}
	if matched && (!relinked || e.Delay > 0) {
		out.add(key, e)
	}
	// Events that were mapped before the index had this change may have missed this key, so it runs now.
	// That run also satisfies a trigger's throttle or debounce, but not its delay, which was added above.
	if relinked {
		out.add(key, queue.Event{Priority: e.Priority, Backoff: max(e.Backoff, queue.Bypass), Interrupt: e.Interrupt})
	}
}

func (m Mapper) mapWatched(in *Input, c change, listed bool, out *collector) {
	e, matched := in.decide(m.Served[in.GVK], c, listed, out)
	if !matched {
		return
	}
	f := finder{Mapper: m, mapping: in.mapping, effect: e, out: out}
	for _, s := range c.states() {
		complete, err := f.keysOf(in.GVK.GroupKind(), s)
		out.Resync = out.Resync || !complete
		out.fail(err)
	}
}

// mapVia gives the keys of the object's children, before and after. An absent
// object is to its children like one without owners.
func (m Mapper) mapVia(in *Input, c change, out *collector) {
	before, after := in.mapping.ownersOf(c.before), in.mapping.ownersOf(c.after)
	if c.before != nil && c.after != nil && before == after {
		return
	}
	self := identify(in.GVK.GroupKind(), c.latest().Object)
	f := finder{Mapper: m, mapping: in.mapping, out: out}
	for _, of := range []owners{before, after} {
		complete := f.keysOfChildren(self, of)
		out.Resync = out.Resync || !complete
	}
}

// collector gathers a change's events, merging those of one key and timing.
type collector struct {
	Mapped
	cause queue.Cause
	// undescribed is the change whose writers and paths the cause still lacks. Most changes give no event.
	undescribed *change
	positions   map[timedKey]int
	// later is nil for a change that makes all of its own searches.
	later *laterChanges
}

type timedKey struct {
	key               string
	quiet, max, delay time.Duration
}

// add gives a key an event that is like e.
func (c *collector) add(key string, e queue.Event) {
	if changed := c.undescribed; changed != nil {
		cause.Describe(&c.cause, changed.before.object(), changed.after.object())
		c.undescribed = nil
	}
	e.Key, e.Cause = key, c.cause
	id := timedKey{key, e.Quiet, e.Max, e.Delay}
	if i, found := c.positions[id]; found {
		e.Priority, e.Backoff = max(e.Priority, c.Events[i].Priority), max(e.Backoff, c.Events[i].Backoff)
		e.Interrupt = e.Interrupt || c.Events[i].Interrupt
		c.Events[i] = e
		return
	}
	if err := queue.CheckKey(key); err != nil {
		c.fail(fmt.Errorf("left out a key: %w", err))
		return
	}
	if c.positions == nil {
		c.positions = map[timedKey]int{}
	}
	c.positions[id] = len(c.Events)
	c.Events = append(c.Events, e)
}

func (c *collector) fail(err error) {
	if c.Err == nil {
		c.Err = about(c.cause.Object, err)
	}
}

// about names the object in an error, unless that is nil.
func about(key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("object %q: %w", key, err)
}
