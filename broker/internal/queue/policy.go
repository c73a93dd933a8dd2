package queue

import (
	"math"
	"time"
)

// Time is microseconds since the Unix epoch, on the store's clock. Zero means
// "not set". It stays below 2^53, so Lua holds it exactly.
type Time int64

// TimeOf converts a wall-clock time.
func TimeOf(t time.Time) Time { return Time(t.UnixMicro()) }

// Add returns t+d, dropping what d has below a microsecond.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Microseconds()) }

// Sub returns t-u.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t-u) * time.Microsecond }

// Wall converts t back to a wall-clock time.
func (t Time) Wall() time.Time { return time.UnixMicro(int64(t)) }

// Earliest returns the earlier of two times, ignoring one that is not set.
func Earliest(a, b Time) Time {
	if a == 0 || (b != 0 && b < a) {
		return b
	}
	return a
}

// Policy is the part of a queue's spec that the store enforces. A zero limit,
// MaxAttempts, GiveUpAfter or RunTimeout is off.
type Policy struct {
	InitialDelay, MaxDelay time.Duration
	JitterPercent          int
	MaxAttempts            int
	GiveUpAfter            time.Duration
	RequeueJitterPercent   int

	LeaseTTL, RunTimeout, ParkedTTL time.Duration
	MaxKeys                         int

	MinInterval                   time.Duration
	RateLimit, RetryRateLimit     Rate
	MaxInFlight, RetryMaxInFlight int
	Fairness                      Fairness
	Groups                        GroupPolicy
}

// Fairness says whether namespaces or groups take turns among keys of equal priority. The numbers are stored.
type Fairness uint8

// The kinds of fairness.
const (
	Unfair Fairness = iota
	FairByNamespace
	FairByGroup
)

// DefaultPolicy is the policy of a manifest that sets nothing.
func DefaultPolicy() Policy {
	return Policy{
		InitialDelay:  5 * time.Millisecond,
		MaxDelay:      1000 * time.Second,
		JitterPercent: 10,
		LeaseTTL:      15 * time.Second,
		ParkedTTL:     168 * time.Hour,
		MaxKeys:       5_000_000,
	}
}

// backoff is how long a key waits after its given number of failures.
func (p *Policy) backoff(failures int, token uint64) Time {
	d := math.Ldexp(float64(p.InitialDelay.Microseconds()), min(failures-1, 62))
	return jitter(Time(min(d, float64(p.MaxDelay.Microseconds()))), p.JitterPercent, token)
}

// jitter adds up to percent of d. The share is a function of the lease token, so
// that every store computes the same one. Multiplying by the golden ratio spreads
// neighbouring tokens evenly over the range.
func jitter(d Time, percent int, token uint64) Time {
	const steps, golden = 1 << 20, 648055
	share := float64(token%steps*golden%steps) / steps
	return d + Time(float64(d)*float64(percent)/100*share)
}
