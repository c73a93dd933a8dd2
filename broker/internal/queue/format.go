package queue

import "time"

const (
	// FormatWait is how long a queue must be served only by newer brokers before it can move to format 2.
	// Brokers of the first release can read only format 1.
	FormatWait = time.Minute
	// longestWaitStep caps how much of the time between two reports counts towards FormatWait. A longer silence
	// may be an outage of the store, during which an old broker could not have reported.
	longestWaitStep = 2 * time.Second
)

// ServedTimes records when brokers last served a queue. Every broker sets Last, and only those that know format
// 2 also set LastNew. So the two differ if a broker of the first release served it last.
type ServedTimes struct {
	Last, LastNew Time
	// Wait is what was left of FormatWait at LastNew.
	Wait time.Duration
}

// WaitLeft returns how much longer the queue must stay in format 1, as far as the store knows.
func (s ServedTimes) WaitLeft() time.Duration {
	if s.Last != s.LastNew {
		return FormatWait
	}
	return s.Wait
}

// Serve records that a broker that knows format 2 serves the queue now. seen is the ServedTimes that this
// broker saw after its previous call. If the store's are older, the store has lost writes, and a wait that was
// under way starts again.
func (s *ServedTimes) Serve(now Time, seen ServedTimes) {
	if s.Last != s.LastNew || seen.Wait > 0 && s.LastNew < seen.LastNew {
		s.Wait = FormatWait
	} else if s.Wait > 0 && now > s.LastNew {
		s.Wait = max(0, s.Wait-min(now.Sub(s.LastNew), longestWaitStep))
	}
	s.Last, s.LastNew = now, now
}
