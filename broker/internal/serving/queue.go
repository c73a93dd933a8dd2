// Package serving runs one queue on one broker: it agrees with the store on the
// spec in force, and owns the queue's feed, dispatcher and intake.
package serving

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/reconq/reconq/broker/internal/activation"
	"github.com/reconq/reconq/broker/internal/dispatch"
	"github.com/reconq/reconq/broker/internal/history"
	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/mappers"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/refusal"
	"github.com/reconq/reconq/broker/internal/store"
	"github.com/reconq/reconq/broker/internal/telemetry"
)

const (
	// reportInterval is also how soon a broker learns of another's spec, and that its store
	// is away or back. While nothing happens to a queue, a hint from the store tells it those
	// things, and it reports only every idleReportInterval.
	reportInterval, idleReportInterval = time.Second, 5 * time.Second

	retryInterval = 200 * time.Millisecond
	leaveTimeout  = time.Second
)

// Options says where a queue is served.
type Options struct {
	Name string
	// Broker is this broker's name among those that share the store.
	Broker       string
	Store        store.Store
	Cluster      func() (*SharedCluster, error)
	MaxStreamAge time.Duration
	Logger       *slog.Logger
	Telemetry    *telemetry.Instruments
	// Current asks the API server for the state of a queue's resource now. It is
	// zero if there is none.
	Current func(ctx context.Context, name string) (queue.Origin, error)
}

// Manifest is a queue's spec, and where it came from.
type Manifest struct {
	Spec   manifest.Spec
	Origin queue.Origin
}

// Instance is a queue that this broker has a manifest for. One goroutine talks to the store in
// rounds, and drives the parts. Each part guards what other goroutines may read of it.
type Instance struct {
	Name, Broker string
	Store        store.Queue
	Dispatcher   *dispatch.Dispatcher
	Mappers      *mappers.Hub
	History      *history.Recorder

	admission    admission
	agreement    agreement
	feeder       feeder
	delivery     delivery
	applications applications
	sharing      sharing
	health       health
	groups       groupNamer
	upkeep       upkeep
	warner       pathWarner

	log *slog.Logger
	// news asks for a round at once, and stirred says that the queue is not idle.
	news, stirred chan struct{}
	stop          context.CancelCauseFunc
	running       sync.WaitGroup
}

// Start serves a queue until Stop. It does not wait for the store.
func Start(o Options, m Manifest) *Instance {
	ctx, stop := context.WithCancelCause(context.Background())
	q := &Instance{
		Name: o.Name, Broker: o.Broker, Store: o.Store.Queue(o.Name), log: o.Logger, stop: stop,
		news: make(chan struct{}, 1), stirred: make(chan struct{}, 1),
	}
	q.upkeep = upkeep{store: q.Store, log: o.Logger, due: make(chan struct{}, 1), onLoss: q.feeder.refresh}
	q.History = history.NewRecorder(q.Store, o.Logger)
	keys := admittedKeys{recordedKeys{q.Store, q.History}, q.Refused}
	q.Dispatcher = dispatch.New(dispatch.Options{
		Name: o.Name, Store: o.Store, Queue: keys, MaxStreamAge: o.MaxStreamAge, Logger: o.Logger, Telemetry: o.Telemetry,
		OnApplication: q.poke, OnActivity: func() { poke(q.stirred) },
	}, startingStatus)
	q.groups = groupNamer{Queue: q.Store, dispatcher: q.Dispatcher, log: o.Logger}
	q.Mappers = mappers.New(mappers.Options{
		MaxStreamAge: o.MaxStreamAge, HasWorkers: q.Dispatcher.HasWorkers, OnApplication: q.poke,
		OnNews: func() {
			if f := q.feeder.feed.Load(); f != nil {
				f.Wake()
			}
		},
	})

	q.admission = admission{connect: o.Cluster}
	q.agreement = agreement{
		name: o.Name, store: q.Store, log: o.Logger, precedence: precedence{name: o.Name, current: o.Current},
		claim: func() string { return q.admission.claim }, report: q.report, adopt: q.adopt,
	}
	q.warner = pathWarner{log: o.Logger, onChange: q.poke}
	q.feeder = feeder{telemetry: o.Telemetry}
	q.delivery = delivery{broker: o.Broker, dispatcher: q.Dispatcher, log: o.Logger, own: activation.Starting}
	q.applications = applications{dispatcher: q.Dispatcher, mappers: q.Mappers, store: q.Store, report: q.report}
	q.sharing = sharing{name: o.Name, mappers: q.Mappers, waiting: q.agreement.waiting.Load}
	q.health = health{name: o.Name, log: o.Logger, trouble: refusal.New(refusal.ErrUnavailable, "queue %q is starting", o.Name)}

	q.Offer(m)
	q.running.Go(func() {
		defer o.Store.Subscribe(o.Name, q.stirred)()
		q.run(ctx)
	})
	q.running.Go(func() { q.upkeep.run(ctx) })
	return q
}

// Offer puts a spec in force on all brokers, unless it is the one last offered, or
// is a resource's and does not outrank the one in force. See also SpecWaiting.
func (q *Instance) Offer(m Manifest) {
	if q.agreement.load(m) {
		q.poke()
	}
}

// Enqueue is store.Keys's. It names the events' groups, and gives those that are sampled their traces.
func (q *Instance) Enqueue(ctx context.Context, events []queue.Event, versions []queue.ReadVersion) error {
	spans := q.Dispatcher.Telemetry.StartEvents(events)
	err := q.groups.Enqueue(ctx, events, versions)
	spans.End(err)
	return err
}

// poke makes the queue talk to the store now.
func (q *Instance) poke() { poke(q.news) }

func poke(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Stop ends the queue's streams with the given error, and waits for its goroutines.
func (q *Instance) Stop(cause error) {
	q.stop(cause)
	q.running.Wait()
}

func (q *Instance) run(ctx context.Context) {
	dispatching, idle := false, false
	for ctx.Err() == nil {
		err := q.round(ctx)
		if !dispatching && (q.revision() != 0 || q.admission.standing == refused) {
			dispatching = true
			q.running.Go(func() { q.dispatch(ctx) })
		}
		if ctx.Err() != nil {
			break
		}
		q.health.note(err)
		if err == nil && q.admission.standing != refused {
			q.upkeep.ask(idle)
		}
		idle = q.pause(ctx, err)
	}

	q.Mappers.Reset(context.Cause(ctx), nil)
	q.feeder.stop()
	q.groups.stop()
	q.warner.stop()
	leaving, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveTimeout)
	defer cancel()
	// Should this fail, the report expires.
	_ = q.Store.Leave(leaving, q.Broker)
}

// pause waits for the next round, and reports whether nothing has happened meanwhile.
func (q *Instance) pause(ctx context.Context, failure error) (idle bool) {
	began, pause := time.Now(), reportInterval
	var stirred <-chan struct{}
	if failure != nil {
		pause = retryInterval
	} else if q.canRest() {
		pause, stirred = idleReportInterval, q.stirred
	}
	timer := time.NewTimer(pause)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
		case <-q.news:
		case <-timer.C:
			return stirred != nil
		case <-stirred:
			stirred = nil
			timer.Reset(time.Until(began.Add(reportInterval)))
			continue
		}
		return false
	}
}

// canRest reports whether the queue waits for nothing that only its own rounds would show.
func (q *Instance) canRest() bool {
	return q.delivery.ownStatus() == activation.Active && q.agreement.isSettled() && !q.upkeep.formatWaits.Load() && len(q.applications.currentLine()) <= 1
}

// readReports returns what the queue's brokers have reported. The caller must not change the map.
type readReports func() (map[string][]byte, error)

// round reports to the store, and acts on what the other brokers have done. It reads their
// reports only if some part needs them, and then once for all parts.
func (q *Instance) round(ctx context.Context) error {
	reports := sync.OnceValues(func() (map[string][]byte, error) { return q.Store.Reports(ctx) })
	err := q.agree(ctx, reports)
	for errors.Is(err, queue.ErrOtherCluster) {
		q.admission.outdated = true
		err = q.agree(ctx, reports)
	}
	if err == nil {
		err = q.delivery.findActiveBroker(q.state(), q.admission.standing, reports)
	}
	if err == nil && q.admission.standing != refused {
		err = q.applications.choose(ctx, reports)
	}
	return err
}

// agree settles whose the queue is, and then which spec is in force.
func (q *Instance) agree(ctx context.Context, reports readReports) error {
	loaded := q.agreement.lastLoaded()
	if err := q.admit(ctx, loaded); err != nil || q.admission.standing == refused {
		return err
	}
	return q.agreement.settle(ctx, loaded, q.admission.holdsBack(loaded), reports)
}

// Spec returns the spec in force, which must not be changed.
func (q *Instance) Spec() manifest.Spec {
	_, spec := q.agreement.current()
	return spec
}

func (q *Instance) revision() int64 {
	inForce, _ := q.agreement.current()
	return inForce.Revision
}
