package dispatch

import "time"

// pacer says when a dispatcher next calls the store although nothing has asked it to.
type pacer struct {
	timer *time.Timer
	// due is when the timer fires, and stirredAt when something last happened.
	due, stirredAt time.Time
}

func newPacer() *pacer { return &pacer{timer: time.NewTimer(0), due: time.Now()} }

func (p *pacer) sleep(d time.Duration) {
	p.due = time.Now().Add(d)
	p.timer.Reset(d)
}

// stir records that something has happened, which brings back the short pollInterval.
func (p *pacer) stir() {
	if p.stirredAt = time.Now(); p.due.Sub(p.stirredAt) > pollInterval {
		p.sleep(pollInterval)
	}
}

// pollAfter returns the time until the next poll, which is idle if nothing has happened lately.
func (p *pacer) pollAfter(idle time.Duration) time.Duration {
	if time.Since(p.stirredAt) >= idleAfter {
		return idle
	}
	return pollInterval
}
