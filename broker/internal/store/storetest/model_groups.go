package storetest

import (
	"maps"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
)

// groupModel is the part of a model that checks the groups' holds and limits.
type groupModel struct {
	now       queue.Time
	heldUntil map[string]queue.Time
	// starts has the times of each group's leases, since the policy changed or the clock stepped back.
	starts map[string][]queue.Time
}

func (m *groupModel) setTime(now queue.Time) {
	if now < m.now {
		clear(m.starts)
	}
	m.now = now
	maps.DeleteFunc(m.heldUntil, func(_ string, until queue.Time) bool { return until <= now })
}

func (m *groupModel) held(group string, d time.Duration) {
	if delete(m.heldUntil, group); d > 0 {
		m.heldUntil[group] = m.now.Add(d)
	}
}

// started records a lease in a group that already had inFlight runs. It returns the name of any limit that
// should have prevented the lease.
func (m *groupModel) started(p *queue.GroupPolicy, group string, inFlight int) (broken string) {
	m.starts[group] = append(m.starts[group], m.now)
	for i, start := range m.starts[group] {
		since, r := len(m.starts[group])-i, p.RateLimit
		if r.Limit > 0 && time.Duration(since-r.Burst)*r.Period > m.now.Sub(start)*time.Duration(r.Limit) {
			return "rateLimit"
		}
	}
	switch {
	case m.heldUntil[group] != 0:
		return "hold"
	case p.MaxInFlight > 0 && inFlight >= p.MaxInFlight:
		return "maxInFlight"
	}
	return ""
}
