package memstore

import (
	"github.com/tidwall/btree"

	"github.com/reconq/reconq/broker/internal/queue"
)

// bandWidth is the room for positions in each band's range of ready scores.
const bandWidth = 1 << 44

// sortedSet orders keys as Redis does: by score, then by their bytes.
type sortedSet = btree.BTreeG[queue.Cursor]

func newSortedSet() *sortedSet {
	return btree.NewBTreeGOptions(func(a, b queue.Cursor) bool {
		return a.Score < b.Score || (a.Score == b.Score && a.Key < b.Key)
	}, btree.Options{NoLocks: true})
}

// entry is a record and its position among the ready keys.
type entry struct {
	queue.Record
	position int64
	// turn is the kind of fairness under which the key got its position. Unless it is Unfair, the key is
	// counted in the turns struct.
	turn queue.Fairness
	// groupedBy is the grouping under which the key is counted in its group.
	groupedBy queue.Grouping
	// backlogged says that the key is ready, and that its group does not offer it yet.
	backlogged bool
}

func (e *entry) readyScore() int64 { return int64(e.Band())*bandWidth + e.position }

// recordIndex holds the records, and finds them by state and time.
type recordIndex struct {
	records map[string]*entry
	// ready is scored by band and position, and the other sets by the key's wake time. timers holds the ready
	// keys and the absent keys that have a wake time.
	ready, waiting, leased, parked, timers *sortedSet
	// backlog has the ready keys that their groups do not offer yet; see backlogCursor.
	backlog *sortedSet
	// lastPosition is the highest position given.
	lastPosition int64
	turns
	usage queue.Usage
}

func newIndex() recordIndex {
	return recordIndex{
		records: map[string]*entry{}, turns: newTurns(), backlog: newSortedSet(),
		ready: newSortedSet(), waiting: newSortedSet(), leased: newSortedSet(), parked: newSortedSet(), timers: newSortedSet(),
	}
}

// size counts the keys that are not absent.
func (x *recordIndex) size() int {
	return x.waiting.Len() + x.ready.Len() + x.backlog.Len() + x.leased.Len() + x.parked.Len()
}

// wakeSet returns the set that has the wake times of keys in a state.
func (x *recordIndex) wakeSet(s queue.State) *sortedSet {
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

// destination says where a ready key goes.
type destination uint8

const (
	asUsual destination = iota
	toOffered
	toBacklog
)

// update is the only way that a record changes. It advances the record to the current time, lets step change
// it, and updates the indexes.
func (q *state) update(key string, step func(*queue.Record)) {
	q.updateAndMove(key, func(r *queue.Record) destination {
		step(r)
		return asUsual
	})
}

// updateAndMove is update, for a step that may decide where a ready key goes.
func (q *state) updateAndMove(key string, step func(*queue.Record) destination) {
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

// keepsPosition reports whether a key that was ready can keep its position, because it is still ready in the
// same band and group.
func (q *state) keepsPosition(old, e *entry) bool {
	return e.Ready && old.Band() == e.Band() && old.Group == e.Group && old.groupedBy == e.groupedBy &&
		(old.turn != queue.FairByGroup || q.spec.Policy.Fairness == queue.FairByGroup)
}

func (q *state) refileReady(key string, old, e *entry, to destination) {
	if old.Ready && to == asUsual && q.keepsPosition(old, e) {
		return
	}
	if old.Ready {
		q.leaveReady(key, old, e.Lease.Token != 0)
	}
	if e.turn, e.backlogged = queue.Unfair, false; !e.Ready {
		e.position = 0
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
		e.position = q.takeTurn(turnOf(key, e), q.lastPosition)
	} else if !old.Ready {
		e.position = q.lastPosition + 1
	}
	q.lastPosition = max(q.lastPosition, e.position)
	set, at := q.readyFiling(key, e)
	set.Set(at)
}

func (q *state) leaveReady(key string, old *entry, leased bool) {
	set, at := q.readyFiling(key, old)
	set.Delete(at)
	if old.turn != queue.Unfair {
		q.leaveTurn(turnOf(key, old), old.position, leased)
	}
	if q.isCounted(old) {
		countReady(q.group(old.Group), old, -1)
	}
}

func (x *recordIndex) readyFiling(key string, e *entry) (*sortedSet, queue.Cursor) {
	if e.backlogged {
		return x.backlog, backlogCursor(key, e)
	}
	return x.ready, queue.Cursor{Score: e.readyScore(), Key: key}
}

// reindex updates the index entries of every key, after a change of the spec.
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
func (x *recordIndex) heads() []queue.Cursor {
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
