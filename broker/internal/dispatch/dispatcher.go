// Package dispatch connects one queue's workers to its store.
//
// Whatever a queue's streams and callers of Enqueue have sent while the last call to the store was in flight
// goes into the next call, together with the workers' credits. So an idle queue adds no delay, and a busy one
// gets large batches. An exchange waits for more only at very high throughput; see rush.
//
// A dispatcher keeps nothing about leases: they are the store's, and a worker can
// settle one through any broker.
package dispatch

import (
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reconq/reconq/broker/internal/store"
	"github.com/reconq/reconq/broker/internal/telemetry"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	// pollInterval bounds the delay when a wake-up hint is lost, or when the broker that would have woken for a
	// due key has died. Once nothing has happened for idleAfter, a dispatcher relies on the hints, and polls
	// only every idlePollInterval.
	pollInterval, idleAfter, idlePollInterval = 250 * time.Millisecond, time.Second, 15 * time.Second
	// retryInterval follows a call to the store that failed.
	retryInterval = 100 * time.Millisecond
	// A worker sends this many heartbeats in a leaseTTL, which leaves it time to notice a dead broker and to
	// renew through another.
	heartbeatsPerLease = 4
	maxHeartbeat       = 5 * time.Second
	// Each heartbeat costs the broker a wake-up. So for every streamsPerSkip streams, idle workers skip one
	// more heartbeat, up to maxSkipped.
	streamsPerSkip, maxSkipped = 400, 2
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
	Telemetry    *telemetry.Instruments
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
	// workersIdle says that a worker has credits, the store has no key for it, and no exchange is under way.
	workersIdle atomic.Bool

	mu       sync.Mutex
	sessions []*workSession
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
	return slices.ContainsFunc(d.sessions, func(s *workSession) bool { return !s.gone })
}
