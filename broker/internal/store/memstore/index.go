package memstore

import (
	"github.com/tidwall/btree"

	"github.com/reconq/reconq/broker/internal/queue"
)

// bandWidth is the room for places in each band's range of ready scores.
const bandWidth = 1 << 44

// sortedSet orders keys as Redis does: by score, then by their bytes.
type sortedSet = btree.BTreeG[queue.Cursor]

func newSortedSet() *sortedSet {
	return btree.NewBTreeGOptions(func(a, b queue.Cursor) bool {
		return a.Score < b.Score || (a.Score == b.Score && a.Key < b.Key)
	}, btree.Options{NoLocks: true})
}

// entry is a record and its place among the ready keys.
type entry struct {
	queue.Record
	place int64
	// turn says that the place was given by namespace, and is counted in turns.
	turn bool
}

func (e *entry) readyScore() int64 { return int64(e.Band())*bandWidth + e.place }

// index holds the records, and finds them by state and time.
type index struct {
	records map[string]*entry
	// ready is scored by band and place, and the others by when the key wakes.
	// timers has the ready and the absent keys that do.
	ready, waiting, leased, parked, timers *sortedSet
	// place is the highest place given.
	place int64
	// Under fairness a key's place is its round. rounds has the round that each band
	// is in, and turns the last one that each of its namespaces has a key in.
	rounds map[queue.Band]tally
	turns  map[turnOf]tally
	usage  queue.Usage
}

type turnOf struct {
	band      queue.Band
	namespace string
}

// tally is a round, and how many ready keys it is kept for.
type tally struct {
	round int64
	keys  int
}

func newIndex() index {
	return index{
		records: map[string]*entry{}, rounds: map[queue.Band]tally{}, turns: map[turnOf]tally{},
		ready: newSortedSet(), waiting: newSortedSet(), leased: newSortedSet(), parked: newSortedSet(), timers: newSortedSet(),
	}
}

// size counts the keys that are not absent.
func (x *index) size() int { return x.waiting.Len() + x.ready.Len() + x.leased.Len() + x.parked.Len() }

// wakeSet returns the set that has the wake times of keys in a state.
func (x *index) wakeSet(s queue.State) *sortedSet {
	switch s {
	case queue.Waiting:
		return x.waiting
	case queue.Leased:
		return x.leased
	case queue.Parked:
		return x.parked
	default:
		return x.timers
	}
}

// update is the only way that a record changes. It brings the record up to the
// present, lets step change it, and files it again.
func (q *state) update(key string, step func(*queue.Record)) {
	e := q.records[key]
	if e == nil {
		e = &entry{}
	}
	old := *e
	if e.Advance(&q.spec.Policy, q.now) {
		q.totals.Expiries++
		q.noteEntry(queue.LeaseExpired, key, old.Lease.Holder, e)
	}
	step(&e.Record)
	e.Advance(&q.spec.Policy, q.now)

	q.refileReady(key, &old, e)
	wake := e.WakeAt()
	if at := old.WakeAt(); at != 0 {
		q.wakeSet(old.State()).Delete(queue.Cursor{Score: int64(at), Key: key})
	}
	if wake != 0 {
		q.wakeSet(e.State()).Set(queue.Cursor{Score: int64(wake), Key: key})
	}
	if old.Lease.Retry {
		q.usage.Retrying--
	}
	if e.Lease.Retry {
		q.usage.Retrying++
	}
	q.usage.Leased = q.leased.Len()

	if e.State() == queue.Absent && wake == 0 {
		delete(q.records, key)
	} else {
		q.records[key] = e
	}
}

func (q *state) refileReady(key string, old, e *entry) {
	if old.Ready && e.Ready && old.Band() == e.Band() {
		return
	}
	if old.Ready {
		q.ready.Delete(queue.Cursor{Score: old.readyScore(), Key: key})
		if old.turn {
			q.leaveTurn(key, old, e.Lease.Token != 0)
		}
	}
	e.turn = e.Ready && q.spec.Policy.Fair
	switch {
	case !e.Ready:
		e.place = 0
		return
	case e.turn:
		e.place = q.takeTurn(key, e.Band())
	case !old.Ready:
		e.place = q.place + 1
	}
	q.place = max(q.place, e.place)
	q.ready.Set(queue.Cursor{Score: e.readyScore(), Key: key})
}

// takeTurn returns the first round to come in which the key's namespace has no key.
func (x *index) takeTurn(key string, band queue.Band) int64 {
	of := turnOf{band, queue.Namespace(key)}
	current, last := x.rounds[band], x.turns[of]
	if current.keys == 0 {
		current.round = x.place
	}
	round := max(current.round, last.round) + 1
	x.rounds[band] = tally{current.round, current.keys + 1}
	x.turns[of] = tally{round, last.keys + 1}
	return round
}

func (x *index) leaveTurn(key string, e *entry, leased bool) {
	band := e.Band()
	if current := x.rounds[band]; leased {
		x.rounds[band] = tally{max(current.round, e.place), current.keys}
	}
	release(x.rounds, band)
	release(x.turns, turnOf{band, queue.Namespace(key)})
}

func release[K comparable](tallies map[K]tally, k K) {
	if t := tallies[k]; t.keys > 1 {
		tallies[k] = tally{t.round, t.keys - 1}
	} else {
		delete(tallies, k)
	}
}

// from returns up to limit members of a set, starting at a position.
func from(set *sortedSet, start queue.Cursor, limit int) []queue.Cursor {
	var found []queue.Cursor
	set.Ascend(start, func(c queue.Cursor) bool {
		if len(found) == limit {
			return false
		}
		found = append(found, c)
		return true
	})
	return found
}

// heads returns the first key of each band that has one, in order.
func (x *index) heads() []queue.Cursor {
	var heads []queue.Cursor
	for score := int64(0); ; {
		head := from(x.ready, queue.Cursor{Score: score}, 1)
		if len(head) == 0 {
			return heads
		}
		heads = append(heads, head[0])
		score = (head[0].Score/bandWidth + 1) * bandWidth
	}
}
