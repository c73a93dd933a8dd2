package dispatch

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/refusal"
)

// loop is what Run remembers from one exchange to the next.
type loop struct {
	*Dispatcher
	pacer *pacer
	rush  rush
	// rushEnd fires when an exchange has waited as long as it may.
	rushEnd *time.Timer
	// storeEmpty is true if the last exchange left no key that could be leased, and the store has given no hint since.
	storeEmpty   bool
	failingSince time.Time
	// sessionsSeen is how many sessions the dispatcher had had at the last batch.
	sessionsSeen int
}

// Run dispatches until ctx ends. It then ends the streams with the context's cause.
func (d *Dispatcher) Run(ctx context.Context) {
	hints := make(chan struct{}, 1)
	defer d.Store.Subscribe(d.Name, hints)()
	defer d.stop(ctx)

	l := loop{Dispatcher: d, pacer: newPacer(), rushEnd: time.NewTimer(0)}
	defer l.pacer.timer.Stop()
	defer l.rushEnd.Stop()
	// ownNews says that the only news is that an exchange has ended.
	for ownNews := false; ; {
		due := false
		select {
		case <-ctx.Done():
			return
		case <-d.news:
			if !ownNews {
				l.pacer.stir()
			}
		case <-hints:
			l.storeEmpty = false
			l.pacer.stir()
		case <-l.rushEnd.C:
		case <-l.pacer.timer.C:
			due = true
		}
		ownNews = false
		if b := l.next(due); b != nil && l.send(ctx, b) {
			ownNews = len(d.news) == 0
			poke(d.news)
		}
	}
}

// next returns a batch if one is due or worth a call.
func (l *loop) next(due bool) *batch {
	l.workersIdle.Store(false)
	if !l.failingSince.IsZero() && !due {
		l.intake.dismiss(nil)
		return nil
	}
	takesEvents := true
	if left := l.rush.left(); left > 0 && !due {
		l.rushEnd.Reset(left)
		events, credits := l.supply()
		var starts bool
		if starts, takesEvents = l.rush.plan(l.storeEmpty, events, credits); !starts {
			return nil
		}
	}
	b := l.gather(takesEvents)
	if b.opened != l.sessionsSeen {
		// The poll that follows brings the new stream its interrupts.
		l.sessionsSeen = b.opened
		l.pacer.stir()
	}
	if !due && b.nothingSaid() && (l.storeEmpty || len(b.requesters) == 0) {
		l.workersIdle.Store(len(b.requesters) > 0)
		return nil
	}
	return b
}

// send makes an exchange, and reports whether the next may follow at once.
func (l *loop) send(ctx context.Context, b *batch) bool {
	answer, err := l.exchange(ctx, b)
	if b.changes != nil && (errors.Is(err, queue.ErrSpecChanged) || errors.Is(err, queue.ErrOutOfMemory)) {
		// Only the changes were refused. Their caller finds out why, and the rest is tried again without them.
		l.pacer.sleep(0)
		return false
	}
	if err != nil {
		l.intake.dismiss(nil)
		l.failingSince = l.fail(ctx, b, err, l.failingSince)
		l.pacer.sleep(retryInterval)
		return false
	}
	if !l.failingSince.IsZero() {
		l.Logger.Info("the store answers again")
		l.failingSince = time.Time{}
	}
	l.answer(b, &answer)
	l.rush.note(b, &answer)
	// Outcomes and time can make keys ready, and give no hint to this broker.
	l.storeEmpty = answer.NoneOffered || len(answer.Deliveries) < len(b.requesters)
	if !b.nothingSaid() || len(answer.Deliveries) > 0 {
		l.pacer.stir()
	}
	sleep := l.pacer.pollAfter(l.idlePoll())
	if answer.WakeAt != 0 {
		sleep = min(sleep, answer.WakeAt.Sub(answer.Now))
	}
	l.pacer.sleep(sleep)
	return true
}

// idlePoll returns the time between polls of an idle queue. This is also how late a stream that has reached its
// age may be asked to reconnect.
func (d *Dispatcher) idlePoll() time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.sessions) == 0 {
		return 4 * idlePollInterval
	}
	if slices.ContainsFunc(d.sessions, func(s *workSession) bool { return s.closed }) {
		return pollInterval
	}
	return min(max(d.MaxStreamAge/100, pollInterval), idlePollInterval)
}

// exchange calls the store. It times out early enough for the workers to renew through another broker. It
// ignores the cancellation of ctx, so that the store does not lease keys that no worker hears of.
func (d *Dispatcher) exchange(ctx context.Context, b *batch) (answer queue.Exchanged, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), max(b.heartbeat, time.Second))
	defer cancel()
	if c := b.changes; c != nil {
		c.applied, answer, err = d.Queue.ApplyAndExchange(ctx, *c.changes, b.Exchange)
	} else {
		answer, err = d.Queue.Exchange(ctx, b.Exchange)
	}
	answerCalls(b.calls, err == nil && (answer.TookEvents || b.changes != nil))
	return answer, err
}

// fail handles a failed exchange, and returns since when they have been failing.
// The batch is tried again. After a heartbeat of that the streams are ended, since
// another broker may be able to reach the store.
func (d *Dispatcher) fail(ctx context.Context, b *batch, err error, since time.Time) time.Time {
	if since.IsZero() {
		since = b.started
		d.Logger.WarnContext(ctx, "cannot dispatch", "error", err)
	}
	if time.Since(since) >= b.heartbeat {
		d.refuse(refusal.FromStore(d.Name, err))
	}
	return since
}

// stop ends the streams, and makes one last attempt to store what they said.
func (d *Dispatcher) stop(ctx context.Context) {
	d.refuse(context.Cause(ctx))
	d.intake.dismiss(context.Cause(ctx))
	if b := d.gather(false); !b.nothingSaid() {
		// Should this fail, the workers say it again or the leases expire.
		_, _ = d.exchange(ctx, b)
	}
}

// refuse ends every stream. Their outcomes still go to the store when it answers,
// since some are releases that no worker knows of. Their renewals do not: the
// workers may be gone by then.
func (d *Dispatcher) refuse(err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.refused = err
	for _, s := range d.sessions {
		s.end(err)
		s.renewals = nil
	}
}
