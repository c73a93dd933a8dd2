package simulation

import (
	"slices"
	"strconv"
	"time"

	"github.com/reconq/reconq/broker/internal/cache"
)

// simulatedReader is one broker's subscription to a kind, with the cache and the watch behind it. It
// keeps the contract of cache.Subscription, and hears from the API server only in a step.
type simulatedReader struct {
	broker *broker
	kind   int
	status cache.SubscriptionStatus

	// received is what the cache has had, and unread is where the subscriber stands in that.
	received []message
	unread   int
	// seen is the state that the subscriber has reached.
	seen objects
	// listing says that the cache waits for a list, at from if that is above zero.
	listing bool
	from    int

	// afterRestore says that the cache has listed since etcd was restored, and unordered that it
	// has seen versions without an order.
	afterRestore, unordered bool
	// highest is the highest version of an object that was watched, for a planted fault.
	highest int
}

// message is a list, a change or a bookmark.
type message struct {
	version int
	objects objects
	// listed says that the state does not follow from the one before, and diffed that the
	// subscriber is told the difference.
	listed, diffed, restored bool
	unordered                bool
	// arrived is the step in which the cache got this state.
	arrived int
}

// deliver makes the API server send its next answer, and reports whether it had one.
func (r *simulatedReader) deliver(choice int) bool {
	w, e := r.broker.world, r.broker.world.etcd
	if r.broker.lacks[r.kind] {
		was := r.status.State
		r.status.State, r.status.Reason = cache.Refused, cache.ReasonNotServed
		return was != cache.Refused
	}
	was := r.status.State
	r.status.State, r.status.Reason = cache.Watching, ""
	if r.listing || r.afterRestore != e.restored || e.at(r.last().version) < 0 {
		r.list(choice)
		return true
	}
	for _, next := range e.history[e.at(r.last().version)+1:] {
		if next.kind == r.kind {
			r.unordered = r.unordered || next.unordered
			r.receive(message{version: next.version, objects: next.contents[r.kind]})
			w.plant.afterWatchEvent(r, next.contents[r.kind][next.name])
			return true
		}
	}
	if r.last().version < e.now().version && choice%2 == 0 {
		r.receive(message{version: e.now().version, objects: r.last().objects})
		return true
	}
	return was != cache.Watching
}

func (r *simulatedReader) list(choice int) {
	w, e := r.broker.world, r.broker.world.etcd
	first := len(r.received) == 0
	r.unordered = r.unordered || e.unordered[r.kind]
	m := message{listed: true, restored: !first && r.afterRestore != e.restored && !r.unordered}
	at := e.now()
	if position := e.at(r.from); r.listing && position >= 0 && !r.unordered && !m.restored {
		// A cache that is shared with another queue can start a little earlier than it was asked to.
		at = &e.history[max(position-choice%2, e.at(e.compacted))]
	} else if m.diffed = !first; !first || r.from > 0 {
		w.referee.historyDenied(r.kind)
	}
	m.version, m.objects = at.version, at.contents[r.kind]
	r.listing, r.afterRestore = false, e.restored
	r.receive(m)
}

func (r *simulatedReader) receive(m message) {
	m.unordered, m.arrived = r.unordered, r.broker.world.referee.clock
	r.received = append(r.received, m)
	r.status.Objects = len(present(m.objects))
}

func (r *simulatedReader) last() *message { return &r.received[len(r.received)-1] }

func (r *simulatedReader) Next(limit int) (u cache.Update, ok bool) {
	for ; r.unread < len(r.received) && len(u.Changes) < limit && !u.Listed; r.unread++ {
		m := &r.received[r.unread]
		if m.listed && ok {
			break
		}
		if ok, u.Version = true, strconv.Itoa(m.version); m.unordered {
			u.Version = ""
		}
		if m.listed {
			u.Listed, u.Restored, u.Objects = true, m.restored, present(m.objects)
		}
		if !m.listed || m.diffed {
			u.Changes = r.appendChanges(u.Changes, m, u.Version)
		}
		r.seen = m.objects
	}
	r.broker.world.plant.spoilUpdate(&u)
	return u, ok
}

func (r *simulatedReader) appendChanges(changes []cache.Change, m *message, version string) []cache.Change {
	now := m.objects
	for name, was := range r.seen {
		if was == now[name] {
			continue
		}
		c := cache.Change{Version: version}
		if was != nil {
			c.Old = was.Object
			r.broker.world.referee.saw(r.broker.id, was, m.arrived)
		}
		if now[name] != nil {
			c.New = now[name].Object
		}
		changes = append(changes, c)
	}
	return changes
}

// Rewind answers from the cache if it can, even from one that has yet to notice a restore.
func (r *simulatedReader) Rewind(from string) {
	r.from, _ = strconv.Atoi(from)
	if r.listing {
		return
	}
	if from == "" {
		m := *r.last()
		m.listed, m.diffed, m.restored = true, true, false
		r.received = append(r.received, m)
		return
	}
	for i, m := range slices.Backward(r.received) {
		if m.version <= r.from && !r.unordered {
			m.listed, m.diffed, m.restored = true, false, false
			r.received, r.unread = append([]message{m}, r.received[i+1:]...), 0
			return
		}
		if m.listed {
			break
		}
	}
	r.listing = true
}

func (r *simulatedReader) List() ([]*cache.Object, string) {
	if len(r.received) == 0 {
		return nil, ""
	}
	if r.unordered {
		return present(r.last().objects), ""
	}
	return present(r.last().objects), strconv.Itoa(r.last().version)
}

func (r *simulatedReader) UnreadSince() time.Time           { return time.Time{} }
func (r *simulatedReader) Status() cache.SubscriptionStatus { return r.status }

func (r *simulatedReader) Close() {
	if r.broker.readers[r.kind] = nil; r.broker.driver != nil {
		r.broker.world.referee.closedWatch(r.broker.id, r.kind)
	}
}

func present(all objects) (list []*cache.Object) {
	for _, o := range all {
		if o != nil {
			list = append(list, o.Object)
		}
	}
	return list
}
