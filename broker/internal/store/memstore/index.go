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
	// turn is the fairness by which the place was given. Unless it is Unfair, the key is counted in turns.
	turn queue.Fairness
	// groupedBy is the grouping under which the key is counted in its group.
	groupedBy queue.Grouping
	// backlogged says that the key is ready, and that its group does not offer it yet.
	backlogged bool
}

func (e *entry) readyScore() int64 { return int64(e.Band())*bandWidth + e.place }

// index holds the records, and finds them by state and time.
type index struct {
	records map[string]*entry
	// ready is scored by band and place, and the others by when the key wakes.
	// timers has the ready and the absent keys that do.
	ready, waiting, leased, parked, timers *sortedSet
	// backlog has the ready keys that their groups do not offer yet; see backlogCursor.
	backlog *sortedSet
	// lastPlace is the highest place given.
	lastPlace int64
	turns
	usage queue.Usage
}

func newIndex() index {
	return index{
		records: map[string]*entry{}, turns: newTurns(), backlog: newSortedSet(),
		ready: newSortedSet(), waiting: newSortedSet(), leased: newSortedSet(), parked: newSortedSet(), timers: newSortedSet(),
	}
}

// size counts the keys that are not absent.
func (x *index) size() int {
	return x.waiting.Len() + x.ready.Len() + x.backlog.Len() + x.leased.Len() + x.parked.Len()
}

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

// placement says where a ready key goes.
type placement uint8

const (
	asUsual placement = iota
	toOffered
	toBacklog
)

// update is the only way that a record changes. It brings the record up to the
// present, lets step change it, and files it again.
func (q *state) update(key string, step func(*queue.Record)) {
	q.updateAndPlace(key, func(r *queue.Record) placement {
		step(r)
		return asUsual
	})
}

// updateAndPlace is update, for a step that may decide where a ready key goes.
func (q *state) updateAndPlace(key string, step func(*queue.Record) placement) {
	p, e := &q.spec.Policy, q.records[key]
	if e == nil {
		e = &entry{}
	}
	old := *e
	if e.groupedBy != p.Groups.By {
		e.setGroup(p.Groups.By, p.Groups.By.DefaultGroup(key))
	}
	if e.Advance(p, q.now) {
		q.totals.Expiries++
		q.noteEntry(queue.LeaseExpired, key, old.Lease.Holder, e)
	}
	to := step(&e.Record)
	e.Advance(p, q.now)
	if e.groupedBy == queue.Ungrouped || e.State() == queue.Absent {
		e.setGroup(queue.Ungrouped, "")
	}

	q.recount(&old, e)
	q.refileReady(key, &old, e, to)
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

// keepsPlace reports whether a key that was ready is filed as it should be.
func (q *state) keepsPlace(old, e *entry) bool {
	return e.Ready && old.Band() == e.Band() && old.Group == e.Group && old.groupedBy == e.groupedBy &&
		(old.turn != queue.FairByGroup || q.spec.Policy.Fairness == queue.FairByGroup)
}

func (q *state) refileReady(key string, old, e *entry, to placement) {
	if old.Ready && to == asUsual && q.keepsPlace(old, e) {
		return
	}
	if old.Ready {
		q.leaveReady(key, old, e.Lease.Token != 0)
	}
	if e.turn, e.backlogged = queue.Unfair, false; !e.Ready {
		e.place = 0
		return
	}
	if e.groupedBy != queue.Ungrouped {
		g := q.group(e.Group)
		e.backlogged = to == toBacklog || to == asUsual && !g.Offers(&q.spec.Policy, q.now, e.Band())
		countReady(g, e, 1)
	}
	if !e.backlogged {
		e.turn = q.spec.Policy.Fairness
	}
	if e.turn != queue.Unfair {
		e.place = q.takeTurn(turnOf(key, e), q.lastPlace)
	} else if !old.Ready {
		e.place = q.lastPlace + 1
	}
	q.lastPlace = max(q.lastPlace, e.place)
	set, at := q.readyFiling(key, e)
	set.Set(at)
}

func (q *state) leaveReady(key string, old *entry, leased bool) {
	set, at := q.readyFiling(key, old)
	set.Delete(at)
	if old.turn != queue.Unfair {
		q.leaveTurn(turnOf(key, old), old.place, leased)
	}
	if q.isCounted(old) {
		countReady(q.group(old.Group), old, -1)
	}
}

func (x *index) readyFiling(key string, e *entry) (*sortedSet, queue.Cursor) {
	if e.backlogged {
		return x.backlog, backlogCursor(key, e)
	}
	return x.ready, queue.Cursor{Score: e.readyScore(), Key: key}
}

// reindex files every key again, after a change of the spec.
func (q *state) reindex() {
	for _, set := range []*sortedSet{q.leased, q.ready, q.backlog, q.waiting, q.parked, q.timers} {
		for _, c := range set.Items() {
			q.update(keyAt(c), func(*queue.Record) {})
		}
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
