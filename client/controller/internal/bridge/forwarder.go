package bridge

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconq/reconq/client"
)

const (
	maxBatch    = 1000
	maxPriority = 100
	maxDelay    = 87_600 * time.Hour

	sendTimeout        = 10 * time.Second
	minPause, maxPause = 50 * time.Millisecond, 2 * time.Second
	// flushTimeout is how long a stopping replica tries to send its last adds.
	flushTimeout = 3 * time.Second
)

// forwarder sends a controller's adds to its queue, and holds them until a broker has accepted them. Adds
// of the same key merge while they wait, so memory grows with the number of keys and not of events.
type forwarder struct {
	Options
	// versions returns the latest resourceVersions that the controller's sources have seen.
	versions func() map[string]string
	wake     chan struct{}
	// unforwarded shows how many adds are held after a failure.
	unforwarded prometheus.Gauge

	mu   sync.Mutex
	held map[slot]add
	// sources describes where the adds come from.
	sources []string
}

// slot identifies a held add. A key's delayed add and its immediate add have separate slots, because
// neither replaces the other.
type slot struct {
	key   string
	timer bool
}

type add struct {
	priority int
	due      time.Time
	cause    client.EventCause
}

func newForwarder(o Options, versions func() map[string]string, unforwarded prometheus.Gauge) *forwarder {
	return &forwarder{Options: o, versions: versions, unforwarded: unforwarded, wake: make(chan struct{}, 1), held: map[slot]add{}}
}

func (f *forwarder) setSources(sources []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.sources = sources
}

// noteFailure sets the gauge of held adds, and logs the error if news is true.
func (f *forwarder) noteFailure(err error, news bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.unforwarded.Set(float64(len(f.held)))
	switch {
	case !news:
	case status.Code(err) == codes.PermissionDenied:
		f.Logger.Error(err, `Cannot forward without the right "enqueue"; what these sources add will not run until it is granted`, "sources", f.sources)
	default:
		f.Logger.Info("Cannot forward; holding the adds and trying again", "error", err.Error())
	}
}

// add never blocks, as it runs in an informer's handler.
func (f *forwarder) add(request reconcile.Request, o priorityqueue.AddOpts, cause client.EventCause) {
	if key, ok := f.keyOf(request); ok {
		f.addKey(key, priorityIn(o), o.After, cause)
	}
}

func (f *forwarder) addKey(key string, priority int, after time.Duration, cause client.EventCause) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hold(slot{key, after > 0}, add{priority: priority, due: time.Now().Add(min(after, maxDelay)), cause: cause})
}

// keyOf returns the key of a request. If the request cannot be a key, it logs why and returns false.
func (f *forwarder) keyOf(request reconcile.Request) (key string, ok bool) {
	key, err := keyOf(request)
	if err != nil {
		f.Logger.Error(err, "A request cannot be a key, and will not run", "request", fmt.Sprintf("%.200q", request.String()))
	}
	return key, err == nil
}

// priorityIn returns the priority of an add, within a queue's limits.
func priorityIn(o priorityqueue.AddOpts) int {
	if o.Priority == nil {
		return 0
	}
	return max(-maxPriority, min(*o.Priority, maxPriority))
}

// putBack holds adds again after a failed send. If the key was added again meanwhile, the newer cause is kept.
func (f *forwarder) putBack(adds map[slot]add) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for s, a := range adds {
		if later, ok := f.held[s]; ok {
			a.cause = later.cause
		}
		f.hold(s, a)
	}
}

// hold merges an add with the one in its slot. The caller holds the lock.
func (f *forwarder) hold(s slot, a add) {
	if old, ok := f.held[s]; ok {
		a.priority = max(a.priority, old.priority)
		if old.due.Before(a.due) {
			a.due = old.due
		}
	}
	f.held[s] = a
	select {
	case f.wake <- struct{}{}:
	default:
	}
}

// take removes up to limit adds.
func (f *forwarder) take(limit int) map[slot]add {
	f.mu.Lock()
	defer f.mu.Unlock()
	adds := map[slot]add{}
	for s, a := range f.held {
		if len(adds) == limit {
			break
		}
		adds[s] = a
		delete(f.held, s)
	}
	return adds
}

func (f *forwarder) run(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-f.wake:
			_ = f.drain(ctx) // It fails only when ctx ends.
		case <-ctx.Done():
		}
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
	defer cancel()
	if err := f.drain(ctx); err != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.Logger.Error(err, "Stopping with adds that no broker took; those from a watch come again when a replica starts", "adds", len(f.held))
	}
}

// drain sends until nothing is held, or ctx ends.
func (f *forwarder) drain(ctx context.Context) error {
	limit, pause, failure := maxBatch, minPause, codes.OK
	for {
		adds := f.take(limit)
		if len(adds) == 0 {
			return nil
		}
		err := f.send(ctx, adds)
		if err == nil {
			if pause > minPause {
				f.Logger.Info("Forwarding again")
			}
			limit, pause, failure = min(2*limit, maxBatch), minPause, codes.OK
			f.unforwarded.Set(0)
			continue
		}
		f.putBack(adds)
		if status.Code(err) == codes.ResourceExhausted {
			limit = max(1, len(adds)/2) // A queue at its maxKeys may have room for fewer.
		}
		f.noteFailure(err, ctx.Err() == nil && (failure == codes.OK || failure != codes.PermissionDenied && status.Code(err) == codes.PermissionDenied))
		failure = status.Code(err)
		select {
		case <-time.After(pause):
			pause = min(2*pause, maxPause)
		case <-ctx.Done():
			return err
		}
	}
}

// send enqueues the adds, all with the default BackoffBypass. Even an add from an informer's first list
// may be the only sign of a change, so it must wake a parked key.
func (f *forwarder) send(ctx context.Context, adds map[slot]add) error {
	events := make([]client.Event, 0, len(adds))
	for s, a := range adds {
		events = append(events, client.Event{Key: s.key, Priority: a.priority, Delay: max(0, time.Until(a.due)), Cause: a.cause})
	}
	events[0].ReadVersions = f.versions()
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	return f.Client.Enqueue(ctx, f.Queue, events...)
}
