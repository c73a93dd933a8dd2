package queue

import (
	"math"
	"strings"
	"time"
)

// OldestEvery is how often a lease goes to the key that has been ready longest,
// whatever its priority.
const OldestEvery = 10

// Band ranks the ready keys: a lower band goes first. Each priority has two, for
// fresh work and then for retries.
type Band int

// Band returns the band of a ready key.
func (r *Record) Band() Band {
	b := Band(MaxPriority-r.Priority) * 2
	if r.IsRetry() {
		b++
	}
	return b
}

// IsRetry says whether the band holds retries.
func (b Band) IsRetry() bool { return b%2 == 1 }

// Namespace returns what precedes a key's first slash. Keys without one share the
// empty namespace.
func Namespace(key string) string {
	if i := strings.IndexByte(key, '/'); i >= 0 {
		return key[:i]
	}
	return ""
}

// Rate allows Limit leases per Period, and up to Burst at once.
type Rate struct {
	Limit  int
	Period time.Duration
	Burst  int
}

// Step is the time that one lease uses up, rounded so that the limit holds. It is
// zero when the rate is off.
func (r Rate) Step() Time {
	if r.Limit == 0 {
		return 0
	}
	return max(1, (Time(r.Period.Microseconds())+Time(r.Limit)-1)/Time(r.Limit))
}

// Bucket is the state of a Rate: the time by which all leases so far are paid for.
type Bucket Time

// Cap limits the bucket's debt to one full burst. The debt can be larger only after the clock has stepped back
// or the rate has changed. A store calls Cap before leasing, or the bucket would stay empty until the old debt
// was paid.
func (b *Bucket) Cap(r Rate, now Time) {
	if r.Limit != 0 {
		*b = min(*b, Bucket(b.level(r, now)))
	}
}

// level returns the bucket's time, clamped between now (full) and one burst from now (empty).
func (b Bucket) level(r Rate, now Time) Time {
	return min(max(Time(b), now), now+Time(r.Burst)*r.Step())
}

// Allows returns how many leases the rate allows now.
func (b Bucket) Allows(r Rate, now Time) int {
	if r.Limit == 0 {
		return math.MaxInt32
	}
	return int((now + Time(r.Burst)*r.Step() - b.level(r, now)) / r.Step())
}

// Spend pays for n leases.
func (b *Bucket) Spend(r Rate, now Time, n int) {
	if r.Limit != 0 {
		*b = Bucket(b.level(r, now) + Time(n)*r.Step())
	}
}

// RefillAt returns when an empty bucket allows a lease again, and zero for a
// bucket that is not empty.
func (b Bucket) RefillAt(r Rate, now Time) Time {
	if b.Allows(r, now) > 0 {
		return 0
	}
	return b.level(r, now) - Time(r.Burst-1)*r.Step()
}

// Usage is how much of its limits a queue has used.
type Usage struct {
	Leased, Retrying    int
	Bucket, RetryBucket Bucket
}

// Allows returns how many leases the limits allow now, and how many of them may
// be retries.
func (u Usage) Allows(p *Policy, now Time) (all, retries int) {
	all = min(u.Bucket.Allows(p.RateLimit, now), room(p.MaxInFlight, u.Leased))
	retries = min(u.RetryBucket.Allows(p.RetryRateLimit, now), room(p.RetryMaxInFlight, u.Retrying))
	return all, retries
}

func room(limit, used int) int {
	if limit == 0 {
		return math.MaxInt32
	}
	return max(0, limit-used)
}
