package checkpoint

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"time"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/rule"
)

// planKind says where a plan's changes came from.
type planKind uint8

const (
	orderedWork planKind = iota
	unorderedWork
	missedWork
	gapWork
)

// plan holds the events that some changes were mapped to. It is sent as one batch or, if it is too large, as a
// pass.
type plan struct {
	work planKind
	// changes is how many it covers, from the start of the list that they came from.
	changes int
	started time.Time
	// batch is what all its batches share, and its Pass.After is how far they have come.
	batch Batch
	// early are the events that go before the fan-outs, and late are all others. In a pass,
	// each of the two is in order of key.
	early, late []queue.Event
	// compacted is the length of late when its repeats were last removed.
	compacted int
	// fanOuts are the changes whose events alone do not fit a batch.
	fanOuts []cache.Change
}

// add takes the events of one change. Repeats are removed along the way, because a gap can
// hold thousands of changes that each give the same thousands of keys.
func (p *plan) add(m rule.Mapped, batchSize int) {
	if m.Resync {
		p.batch.Resync = ResyncSoon
	}
	p.late = append(p.late, m.Events...)
	if len(p.late) > 2*p.compacted+64*batchSize {
		p.late = compact(p.late)
		p.compacted = len(p.late)
	}
}

// addChanges maps changes that were watched, and finishes the plan.
func (p *plan) addChanges(changes []cache.Change, m ChangeMapper, batchSize int) *plan {
	digest := fnv.New64a()
	for i, mapped := range m.Map(changes) {
		if len(mapped.Events) > batchSize {
			p.fanOuts = append(p.fanOuts, changes[i])
			fmt.Fprintln(digest, changes[i].Version)
		} else {
			p.early, mapped.Events = append(p.early, mapped.Events...), nil
		}
		p.add(mapped, batchSize)
	}
	if len(p.late) == 0 {
		p.early, p.late = nil, p.early
	} else if len(p.early) > 0 {
		p.batch.Pass.FanOuts = fmt.Sprintf("%x", digest.Sum64())
	}
	return p.sorted(batchSize)
}

// sorted puts the events in the order of a pass, if they need one. A single batch keeps the
// order in which the changes happened.
func (p *plan) sorted(batchSize int) *plan {
	if len(p.early)+len(p.late) > batchSize {
		p.sort()
	}
	return p
}

func (p *plan) sort() { p.early, p.late = compact(p.early), compact(p.late) }

// compact sorts events by key, and keeps only the last of those that differ in nothing but
// their cause. The last has the highest version, so the store skips it only if it has them all.
func compact(events []queue.Event) []queue.Event {
	slices.SortStableFunc(events, func(a, b queue.Event) int { return strings.Compare(a.Key, b.Key) })
	kept, first := events[:0], 0 // first is where the current key starts in kept.
	for _, e := range events {
		if len(kept) > 0 && kept[len(kept)-1].Key != e.Key {
			first = len(kept)
		}
		others := slices.DeleteFunc(kept[first:], func(earlier queue.Event) bool {
			earlier.Cause = e.Cause
			return earlier == e
		})
		kept = append(kept[:first+len(others)], e)
	}
	return kept
}

// next returns the batch that continues the plan.
func (p *plan) next(batchSize int) Batch {
	b, events := p.batch, p.late
	after, early := strings.CutPrefix(b.Pass.After, earlyMark)
	if early || after == "" {
		if rest := eventsAfter(p.early, after); len(rest) > 0 {
			b.Pass.Early, events = true, rest
		}
	} else {
		events = eventsAfter(p.late, after)
	}

	// The events of one key stay together, since the pass continues after that key.
	end := min(len(events), batchSize)
	for end < len(events) && events[end].Key == events[0].Key {
		end++
	}
	for end < len(events) && events[end].Key == events[end-1].Key {
		end--
	}
	b.Events, b.Pass.More = events[:end], b.Pass.Early || end < len(events)
	return b
}

func eventsAfter(events []queue.Event, key string) []queue.Event {
	if key == "" {
		return events
	}
	first, _ := slices.BinarySearchFunc(events, key+"\x00", func(e queue.Event, key string) int { return strings.Compare(e.Key, key) })
	return events[first:]
}
