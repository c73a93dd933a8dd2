package memstore

import (
	"context"
	"slices"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
)

// groupIndex holds the groups that are not idle, and finds them by state and time.
type groupIndex struct {
	groups map[string]*groupEntry
	// groupTimers is scored by when a group wakes, and groupStates by the state of each that is not open.
	groupTimers, groupStates *sortedSet

	// touched are the groups that the step under way has used, and promoted is how many
	// keys it has taken from their backlogs.
	touched  []*groupEntry
	promoted int
}

// groupEntry is a group, with the state and wake time under which the sorted sets have it.
type groupEntry struct {
	queue.NamedGroup
	state     queue.GroupState
	wake      queue.Time
	isTouched bool
}

func newGroupIndex() groupIndex {
	return groupIndex{groups: map[string]*groupEntry{}, groupTimers: newSortedSet(), groupStates: newSortedSet()}
}

func (e *entry) setGroup(by queue.Grouping, name string) {
	if e.groupedBy, e.Group = by, name; e.Lease.Token != 0 {
		e.Lease.Group = name
	}
}

func (q *state) isGrouped() bool { return q.spec.Policy.Groups.By != queue.Ungrouped }

func (q *state) isCounted(e *entry) bool {
	return q.isGrouped() && e.groupedBy == q.spec.Policy.Groups.By
}

// group returns a group that the step may change. saveGroups updates the sorted sets afterwards.
func (q *state) group(name string) *queue.Group {
	g := q.groups[name]
	if g == nil {
		g = &groupEntry{NamedGroup: queue.NamedGroup{Name: name}}
		q.groups[name] = g
	}
	if !g.isTouched {
		g.isTouched, q.touched = true, append(q.touched, g)
		g.Advance(&q.spec.Policy, q.now)
	}
	return &g.Group
}

// recount moves a key and its run from the groups that they were counted in to those that they are in now.
func (q *state) recount(old, e *entry) {
	if q.isCounted(old) {
		if q.group(old.Group).Keys--; old.Lease.Token != 0 {
			g := q.group(old.Lease.Group)
			if g.Leased--; g.Breaker.Probe == old.Lease.Token && e.Lease.Token != old.Lease.Token {
				g.Breaker.Probe = 0
			}
		}
	}
	if q.isCounted(e) {
		if q.group(e.Group).Keys++; e.Lease.Token != 0 {
			q.group(e.Lease.Group).Leased++
		}
	}
}

// saveGroups ends a step. It refills the groups that the step has used, deletes the idle ones, and updates the
// sorted sets for the others.
func (q *state) saveGroups() {
	q.refill()
	p := &q.spec.Policy
	for _, g := range q.touched {
		q.groupTimers.Delete(queue.Cursor{Score: int64(g.wake), Key: g.Name})
		q.groupStates.Delete(queue.Cursor{Score: int64(g.state), Key: g.Name})
		if g.IsIdle() {
			delete(q.groups, g.Name)
			continue
		}
		g.Bands = slices.DeleteFunc(g.Bands, func(b queue.GroupBand) bool { return b.Offered+b.Backlog == 0 })
		if g.isTouched, g.wake, g.state = false, g.WakeAt(p, q.now), g.State(p, q.now); g.wake != 0 {
			q.groupTimers.Set(queue.Cursor{Score: int64(g.wake), Key: g.Name})
		}
		if g.state != queue.GroupOpen {
			q.groupStates.Set(queue.Cursor{Score: int64(g.state), Key: g.Name})
		}
	}
	q.touched, q.promoted = nil, 0
}

// describeGroup returns a copy of a group.
func (q *state) describeGroup(name string) queue.NamedGroup {
	g := queue.NamedGroup{Name: name}
	if stored := q.groups[name]; stored != nil {
		g.Group, g.Bands = stored.Group, slices.Clone(stored.Bands)
	}
	return g
}

func (h *handle) Regroup(_ context.Context, members []queue.Membership) error {
	return change(h, func(q *state) error {
		for _, m := range members {
			if e := q.records[m.Key]; e != nil && q.isGrouped() {
				q.update(m.Key, func(r *queue.Record) { r.Group = m.Group })
			}
		}
		return nil
	})
}

func (h *handle) Hold(_ context.Context, name string, d time.Duration, reason string) (page queue.GroupPage, err error) {
	err = change(h, func(q *state) error {
		if !q.isGrouped() {
			return queue.ErrNoGroups
		}
		before := q.describeGroup(name)
		q.group(name).Hold(q.now, d, reason)
		q.saveGroups()
		page = queue.GroupPage{Groups: []queue.NamedGroup{before, q.describeGroup(name)}, Now: q.now}
		return nil
	})
	return page, err
}

func (h *handle) ListGroups(_ context.Context, limit int, names []string) (queue.GroupPage, error) {
	return with(h, func(q *state) (page queue.GroupPage, _ error) {
		if !q.isGrouped() {
			return page, queue.ErrNoGroups
		}
		for _, c := range from(q.groupStates, queue.Cursor{}, limit) {
			page.Groups = append(page.Groups, q.describeGroup(c.Key))
		}
		for _, name := range names {
			page.Groups = append(page.Groups, q.describeGroup(name))
		}
		page.Now = q.now
		return page, nil
	})
}
