package redisstore

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/reconq/reconq/broker/internal/queue"
)

// A queue's time is the Redis server's clock, minus any steps (sudden jumps) that this clock has made.
// Otherwise a step forward would expire leases whose runs are still going, and a step back would delay every
// waiting key.
//
// A broker detects a step with its own monotonic clock. Each call says what time the broker expects, and the
// script refuses the call if the queue's time is too far from that. The call may merely have been slow, which
// the broker can tell from how long the refusal took. If it was not, the broker has the step subtracted from
// the queue's time. Either way, it repeats the call.

const (
	// A new reading replaces the last one if its round trip was shorter than exactReading, or if the last one
	// is older than oldReading.
	exactReading, oldReading = 100 * time.Millisecond, time.Minute
	// leastStep is the smallest step of the clock that is corrected.
	leastStep = 50 * time.Millisecond
	// After lateCalls refusals in a row that show no step, the broker assumes that the network is that slow,
	// and takes a new reading. After maxClockRefusals the call fails.
	lateCalls, maxClockRefusals = 2, 6
)

// reading is a queue's time, as Redis read it at some moment between sent and received. The zero value means no
// reading.
type reading struct {
	at             queue.Time
	sent, received time.Time
}

// bounds returns the earliest and the latest that the queue's time can be at a later moment.
func (r reading) bounds(moment time.Time) (earliest, latest queue.Time) {
	if r.at == 0 {
		return 0, math.MaxInt64
	}
	return r.at.Add(moment.Sub(r.received)), r.at.Add(moment.Sub(r.sent))
}

// stepTo returns how far the clock must have stepped between r and next, or zero. It errs towards leaving the
// queue's time early, because a lease can safely expire late, but not early.
func (r reading) stepTo(next reading) time.Duration {
	earliest, _ := r.bounds(next.sent)
	_, latest := r.bounds(next.received)
	if r.at == 0 || earliest.Add(-leastStep) <= next.at && next.at <= latest.Add(leastStep) {
		return 0
	}
	return next.at.Sub(earliest)
}

// clock has the best recent reading of a queue's time.
type clock struct {
	mu   sync.Mutex
	last reading
}

func (c *clock) read() reading {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.last
}

// note takes a reading, if it is better than the last or the caller insists.
func (c *clock) note(r reading, insist bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if insist || c.last.at == 0 || r.received.Sub(r.sent) < exactReading || r.sent.Sub(c.last.received) > oldReading {
		c.last = r
	}
}

// header packs the first argument of lua/call.lua. If checked is false, the script does not check the time.
func (q *handle) header(serial int64, sent time.Time, checked bool) []byte {
	var earliest, latest queue.Time
	if checked && !q.store.followsSteps {
		earliest, latest = q.clock.read().bounds(sent)
	}
	w := make(writer, 0, 3*9)
	w.number(serial)
	w.number(int64(earliest))
	w.number(int64(latest))
	return w
}

func clockRefused(err error) bool { return err != nil && redis.HasErrorPrefix(err, "CLOCK ") }

// correctClock handles the nth CLOCK refusal in a row of a call that was sent at the given moment. It has Redis
// subtract any step of its clock, and updates the broker's reading.
func (q *handle) correctClock(ctx context.Context, refusal error, sent time.Time, nth int) error {
	refused, stepSeen := reading{sent: sent, received: time.Now()}, int64(0)
	if _, err := fmt.Sscanf(refusal.Error(), "CLOCK %d %d", &refused.at, &stepSeen); err != nil || nth > maxClockRefusals {
		return fmt.Errorf("redis: the server's clock keeps disagreeing with this broker's (%w)", refusal)
	}
	step := q.clock.read().stepTo(refused)
	var w writer
	w.number(stepSeen)
	w.number(step.Microseconds())
	sent = time.Now()
	r, err := q.call(ctx, q.store.scripts.setClock, q.keys, q.header(0, sent, false), w)
	if err != nil {
		return explain(err)
	}
	taken := r.duration()
	if taken != 0 {
		q.store.log.Warn("Redis's clock has stepped; the queue's time goes on from where it was", "queue", q.name, "step", taken.Round(time.Millisecond))
	}
	if step != 0 || taken != 0 || nth > lateCalls {
		q.clock.note(reading{r.now, sent, time.Now()}, true)
	}
	return nil
}
