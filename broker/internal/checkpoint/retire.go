package checkpoint

import "time"

const (
	// ShortGrace is how long a checkpoint must have gone unused before a broker drops it, if
	// other work waits for that. A broker that uses it says so at least every 1.5s.
	ShortGrace = 5 * time.Second
	// LongGrace is used instead of ShortGrace if no work waits. By then the API server's history is gone, so a
	// broker that returned to the checkpoint would have a gap anyway.
	LongGrace = 5 * time.Minute

	// steadyWithin is the longest time between two looks at the store that is not an outage.
	steadyWithin = 2 * time.Second
)

// Use is a checkpoint, and for how long no broker has used it.
type Use struct {
	Progress
	Unused time.Duration
}

// Contact records for how long a broker has reached the store without a break.
type Contact struct {
	since, last time.Time
}

// Reached records that the store has just answered.
func (c *Contact) Reached(now time.Time) {
	if now.Sub(c.last) > steadyWithin {
		c.since = now
	}
	c.last = now
}

// Retire returns a request to drop a checkpoint that this broker cannot use, once no broker has used it for
// grace. The wait is needed because another broker's API server may still serve a kind that this one's lacks.
//
// Time in which the store was away does not count, since nobody could use it then.
func (c *Contact) Retire(name string, use Use, grace time.Duration) (f Forget, ok bool) {
	f = Forget{Position: Position{name, use.Version}, UnusedFor: grace}
	return f, use.Version != "" && min(use.Unused, c.last.Sub(c.since)) >= grace
}
