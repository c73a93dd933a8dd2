// Package dispatch connects one queue's workers to its store.
//
// Whatever a queue's streams and callers of Enqueue have said while the last call to the store was
// in flight goes into the next, together with their credits. So an idle queue adds
// no delay, and a busy one gets large batches, without a timer.
//
// A dispatcher keeps nothing about leases: they are the store's, and a worker can
// settle one through any broker.
package dispatch

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/refusal"
	"github.com/reconq/reconq/broker/internal/store"
	"github.com/reconq/reconq/broker/internal/telemetry"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	// pollInterval bounds what a lost wake-up hint, or a dead broker's timer, costs. Once nothing has
	// happened for idleAfter, a dispatcher relies on the hints, and polls only every idlePollInterval.
	pollInterval, idleAfter, idlePollInterval = 250 * time.Millisecond, time.Second, 15 * time.Second
	// retryInterval follows a call to the store that failed.
	retryInterval = 100 * time.Millisecond
	// A worker speaks this many times in a leaseTTL, which leaves it time to notice
	// a dead broker and to renew through another.
	heartbeatsPerLease = 4
	maxHeartbeat       = 5 * time.Second
	// Hearing a worker costs the broker a wake-up. So for each crowd of this many
	// streams, the idle ones leave out one more heartbeat, up to maxSkipped.
	crowd, maxSkipped = 400, 2
)

// Options describes the queue to dispatch.
type Options struct {
	Name  string
	Store store.Hints
	Queue store.Keys
	// MaxStreamAge is about how long a stream lasts before its worker is asked to
	// reconnect, which spreads workers over new brokers.
	MaxStreamAge time.Duration
	Logger       *slog.Logger
	Telemetry    *telemetry.Queue
	// OnApplication, if set, is called when a worker has to wait for SetApplication. It must not block.
	OnApplication func()
	// OnActivity, if set, is called when a stream has opened or ended, and when an exchange has
	// stored events, of which the store gives this broker no hint. It must not block.
	OnActivity func()
}

// Dispatcher serves the Work streams of one queue.
type Dispatcher struct {
	Options
	// news says that a stream or a setting changed.
	news   chan struct{}
	intake intake

	mu       sync.Mutex
	sessions []*session
	// turn is the index of the session that is next to be given a key.
	turn      int
	status    *pb.QueueStatus
	paused    bool
	heartbeat time.Duration
	leaving   bool
	// application is the one whose workers get keys, and is empty until that is decided.
	application string
	// watched has the kinds that the spec watches, and is nil if they are not known.
	watched map[string]bool
	// refused, when set, ends every stream and turns new ones away.
	refused error
	// interruptsSeen is the mark of the interrupts that all sessions have been sent. opened counts the sessions so far.
	interruptsSeen int64
	opened         int
}

// New returns a dispatcher that delivers nothing until its status is active.
func New(o Options, status *pb.QueueStatus) *Dispatcher {
	return &Dispatcher{Options: o, news: make(chan struct{}, 1), status: status, heartbeat: maxHeartbeat}
}

// SetStatus says whether the queue is active or pending on this broker.
func (d *Dispatcher) SetStatus(status *pb.QueueStatus) { d.set(func() { d.status = status }) }

// SetLeaseTTL sets the pace of the workers' heartbeats.
func (d *Dispatcher) SetLeaseTTL(ttl time.Duration) {
	d.set(func() { d.heartbeat = min(ttl/heartbeatsPerLease, maxHeartbeat) })
}

// Drain asks every worker to reconnect elsewhere. Their outcomes and renewals are
// applied until they have.
func (d *Dispatcher) Drain() { d.set(func() { d.leaving = true }) }

func (d *Dispatcher) set(change func()) {
	d.mu.Lock()
	change()
	d.mu.Unlock()
	poke(d.news)
}

func poke(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Workers describes the open streams.
func (d *Dispatcher) Workers() []*pb.Worker {
	d.mu.Lock()
	defer d.mu.Unlock()
	var workers []*pb.Worker
	for _, s := range d.sessions {
		if !s.gone {
			workers = append(workers, s.describe())
		}
	}
	return workers
}

// HasWorkers reports whether any stream is open.
func (d *Dispatcher) HasWorkers() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.ContainsFunc(d.sessions, func(s *session) bool { return !s.gone })
}

// Run dispatches until ctx ends. It then ends the streams with the context's cause.
func (d *Dispatcher) Run(ctx context.Context) {
	hints := make(chan struct{}, 1)
	defer d.Store.Subscribe(d.Name, hints)()
	defer d.stop(ctx)

	p := newPacer()
	defer p.timer.Stop()
	var (
		// storeEmpty is true if the last lease request left no key that could be leased, and
		// the store has given no hint since.
		storeEmpty   bool
		failingSince time.Time
		opened       int
		rush         rush
	)
	linger := time.NewTimer(0)
	defer linger.Stop()
	for again := false; ; {
		due := false
		select {
		case <-ctx.Done():
			return
		case <-d.news:
			if !again {
				p.stir()
			}
		case <-hints:
			storeEmpty, rush.offers = false, true
			p.stir()
		case <-linger.C:
		case <-p.timer.C:
			due = true
		}
		if again = false; !failingSince.IsZero() && !due {
			d.intake.dismiss(nil)
			continue
		}
		withEvents := true
		if left := rush.left(); left > 0 && !due {
			events, credits := d.supply()
			if withEvents = !rush.offers; credits == 0 || withEvents && (events == 0 || events > credits) {
				linger.Reset(left)
				continue
			}
		}
		b := d.gather(withEvents)
		if b.opened != opened {
			// The poll that follows brings the new stream its interrupts.
			opened = b.opened
			p.stir()
		}
		if !due && b.nothingSaid() && (storeEmpty || len(b.takers) == 0) {
			continue
		}

		answer, err := d.exchange(ctx, b)
		if answerCalls(b.calls, err == nil && answer.TookEvents); err != nil {
			d.intake.dismiss(nil)
			failingSince = d.fail(ctx, b, err, failingSince)
			p.sleep(retryInterval)
			continue
		}
		if !failingSince.IsZero() {
			d.Logger.Info("the store answers again")
			failingSince = time.Time{}
		}
		d.answer(b, &answer)
		rush.note(b, &answer)
		// Outcomes and time can make keys ready, and give no hint to this broker.
		storeEmpty = answer.NoneOffered || len(answer.Deliveries) < len(b.takers)
		if !b.nothingSaid() || len(answer.Deliveries) > 0 {
			p.stir()
		}
		sleep := p.pollAfter(d.idlePoll())
		if answer.WakeAt != 0 {
			sleep = min(sleep, answer.WakeAt.Sub(answer.Now))
		}
		p.sleep(sleep)
		again = len(d.news) == 0
		poke(d.news)
	}
}

// idlePoll is also how late an old stream may be asked to reconnect.
func (d *Dispatcher) idlePoll() time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.sessions) == 0 {
		return 4 * idlePollInterval
	}
	if slices.ContainsFunc(d.sessions, func(s *session) bool { return s.closed }) {
		return pollInterval
	}
	return min(max(d.MaxStreamAge/100, pollInterval), idlePollInterval)
}

// exchange gives up in time for the workers to renew through another broker. It
// outlasts ctx, so that keys are not leased to nobody.
func (d *Dispatcher) exchange(ctx context.Context, b *batch) (queue.Exchanged, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), max(b.heartbeat, time.Second))
	defer cancel()
	return d.Queue.Exchange(ctx, b.Exchange)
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
