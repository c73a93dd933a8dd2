package dispatch

import (
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
)

// A queue is in a rush if an exchange has leased at least rushKeys keys within the last rushPeriod, and an
// exchange has stored at least as many events within twice that time.
const rushKeys, rushPeriod = 16, 2 * time.Millisecond

// rush notices that keys pass through Enqueue and the workers about as fast as the store answers. An
// exchange then waits a moment until it has both events and the credits for them. That halves the calls
// to the store, and keys that are leased as they arrive cost it half as much.
type rush struct {
	tookAt, leasedAt time.Time
	// credits is how many the workers had at leasedAt. It is no use to wait for more.
	credits     int
	noneOffered bool
}

func (r *rush) note(b *batch, x *queue.Exchanged) {
	now := time.Now()
	if x.TookEvents && len(b.Events) >= rushKeys {
		r.tookAt = now
	}
	if len(x.Deliveries) >= rushKeys {
		r.leasedAt, r.credits = now, len(b.requesters)
	}
	r.noneOffered = x.NoneOffered
}

// left returns how long the rush lasts unless it is renewed. It bounds every wait.
func (r *rush) left() time.Duration {
	return min(rushPeriod-time.Since(r.leasedAt), 2*rushPeriod-time.Since(r.tookAt))
}

// plan says whether an exchange in a rush should start now, and whether it should take events.
func (r *rush) plan(storeEmpty bool, events, credits int) (starts, takesEvents bool) {
	switch {
	case !storeEmpty:
		// The keys that are stored go first, so that later ones find nobody ahead of them.
		return credits > 0, false
	case r.noneOffered:
		return events > 0 && credits >= min(events, r.credits), true
	default:
		// A limit holds keys back, and outcomes make room under it.
		return true, true
	}
}

// supply returns how many events wait for an exchange, and how many keys the workers could take, up to a batch of each.
func (d *Dispatcher) supply() (events, credits int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range d.sessions {
		credits += s.credits
	}
	return min(d.intake.size(), queue.BatchSize), min(credits, queue.BatchSize)
}
