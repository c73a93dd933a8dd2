package route

import (
	"context"
	"math/rand/v2"
	"time"
)

const (
	minBackoff = 20 * time.Millisecond
	maxBackoff = time.Second

	// A stream that lasted less than steadyAge resets the backoff at most once per restartInterval.
	// Otherwise a broker that accepts streams and ends them at once would be called in a tight loop.
	steadyAge       = time.Second
	restartInterval = 5 * time.Second

	maxPatience = 5 * time.Second
)

// Rotation chooses the addresses for a series of streams. It works in rounds. Each round resolves the
// target again and tries every address without a pause. Between rounds it waits for a growing, jittered
// backoff. It is not safe for concurrent use.
type Rotation struct {
	brokers   *Brokers
	left      []Address // not yet tried in this round
	last      Address
	rounds    int
	restarted time.Time
}

// Rotation starts a series of streams.
func (b *Brokers) Rotation() *Rotation { return &Rotation{brokers: b} }

// Next waits until the next address is to be tried, and returns it.
func (r *Rotation) Next(ctx context.Context) (Address, error) {
	if len(r.left) == 0 {
		if err := r.pause(ctx); err != nil {
			return Address{}, err
		}
		r.rounds++
		var err error
		if r.left, err = r.brokers.Resolve(ctx, r.last); err != nil {
			return Address{}, err
		}
	}
	r.last, r.left = r.left[0], r.left[1:]
	return r.last, nil
}

func (r *Rotation) pause(ctx context.Context) error {
	if r.rounds == 0 {
		return nil
	}
	limit := min(minBackoff<<min(r.rounds-1, 16), maxBackoff)
	select {
	case <-time.After(limit/2 + rand.N(limit/2)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Patience returns how long to wait for the first answer from the latest
// address. It grows with the rounds, so that a slow link connects in the end.
func (r *Rotation) Patience() time.Duration {
	return min(time.Duration(r.rounds)*time.Second, maxPatience)
}

// Served records that the latest address answered, and kept its stream for age.
func (r *Rotation) Served(age time.Duration) {
	if age >= steadyAge || time.Since(r.restarted) >= restartInterval {
		r.left, r.rounds, r.restarted = nil, 0, time.Now()
	}
}
