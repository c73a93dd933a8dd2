package dispatch

import (
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
)

const (
	// A queue is in a rush while its exchanges take this many events, and lease as many keys, each rushPeriod.
	rushKeys   = 16
	rushPeriod = 2 * time.Millisecond
)

// rush notices that keys pass through Enqueue and the workers about as fast as the store answers. An
// exchange then waits a moment until it has both events and the credits for them. That halves the calls
// to the store, and keys that are leased as they arrive cost it half as much.
type rush struct {
	tookAt, leasedAt time.Time
	// offers says that the store has keys for more takers.
	offers bool
}

func (r *rush) note(b *batch, x *queue.Exchanged) {
	now := time.Now()
	if x.TookEvents && len(b.Events) >= rushKeys {
		r.tookAt = now
	}
	if len(x.Deliveries) >= rushKeys {
		r.leasedAt = now
	}
	r.offers = !x.NoneOffered
}

// left returns how long the rush lasts unless it is renewed.
func (r *rush) left() time.Duration {
	return min(rushPeriod-time.Since(r.leasedAt), 2*rushPeriod-time.Since(r.tookAt))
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
