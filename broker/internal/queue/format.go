package queue

import "time"

const (
	// FormatWait is how long no broker of the first release, which knows only format 1, must
	// have served a queue before it can move to format 2.
	FormatWait = time.Minute
	// longestWaitStep is the most that the time between two reports counts towards FormatWait.
	// In a longer gap the store may have been away, and a broker unable to report.
	longestWaitStep = 2 * time.Second
)

// ServedTimes is what a store knows of who has served a queue. All brokers set Last, and only those
// that know format 2 set LastNew with it. So the two differ if another kind came last.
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

// Serve records that a broker that knows format 2 serves the queue now. seen is the Service
// after that broker's previous call. If the store is behind that, it has lost writes, and a wait
// that was under way starts again.
func (s *ServedTimes) Serve(now Time, seen ServedTimes) {
	if s.Last != s.LastNew || seen.Wait > 0 && s.LastNew < seen.LastNew {
		s.Wait = FormatWait
	} else if s.Wait > 0 && now > s.LastNew {
		s.Wait = max(0, s.Wait-min(now.Sub(s.LastNew), longestWaitStep))
	}
	s.Last, s.LastNew = now, now
}
