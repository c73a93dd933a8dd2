package simulation

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/store"
	"github.com/reconq/reconq/broker/internal/store/memstore"
)

// A wait is long enough for a checkpoint to be retired, in ticks that are too short to be an outage.
const (
	waitTicks = 4
	waitTick  = 1900 * time.Millisecond
)

// world is everything that one schedule runs on.
type world struct {
	FaultSchedule
	plant   Plant
	now     time.Time
	etcd    *etcd
	running []*broker
	workers []*simulatedWorker
	// poisoned has the objects that the workers' handlers fail on.
	poisoned [kindCount][objectsPerKind]bool
	referee  *referee

	queue store.Queue
	spec  queue.Spec
	// log has the calls that made the store what it is, so that it can be made again with fewer.
	log []loggedCall
	// delayed are calls that are still on their way to the store.
	delayed []func()
}

type loggedCall struct {
	at     time.Time
	step   int
	repeat func(store.Queue)
	// keys are those that it stored events for.
	keys keySet
}

// Run plays a schedule, and returns the first rule that was broken.
func Run(s FaultSchedule, plant Plant) error {
	w := &world{FaultSchedule: s, plant: plant, now: time.Unix(1_700_000_000, 0), etcd: newEtcd()}
	w.referee = newReferee(w)
	w.spec = queue.Spec{Policy: queue.DefaultPolicy()}
	w.openStore()
	w.editSpec(true)
	for id := range s.brokers {
		b := &broker{world: w, id: id}
		w.running = append(w.running, b)
		b.start()
		defer b.stop()
	}
	for id := range s.workerCount {
		w.workers = append(w.workers, &simulatedWorker{world: w, id: id, old: s.startsOld})
		w.workers[id].connect(w.running[id%s.brokers])
	}
	if s.warm {
		w.catchUp()
	}
	for _, step := range s.steps {
		w.referee.clock++
		w.do(step)
	}
	w.referee.clock++
	w.settle()
	return w.referee.verdict()
}

func (w *world) do(s scheduleStep) {
	b, e := w.running[s.broker], w.etcd
	before := e.now().contents
	switch s.action {
	case write:
		e.write(s.kind, s.object, s.target())
	case remove:
		if before[s.kind][s.object] != nil {
			e.set(s.kind, s.object, nil)
		}
	case deliver:
		b.deliver(s.kind, s.choice)
	case call, failCall, loseAnswer, delayCall:
		b.step(s.action)
	case catchUp:
		b.catchUp()
	case tick:
		w.tick(s.duration())
	case wait:
		for range waitTicks {
			w.tick(waitTick)
			for _, b := range w.running {
				if s.takesPart(b.id) && b.driver != nil {
					b.catchUp()
				}
			}
		}
	case work:
		w.work()
	case crash:
		b.stop()
		w.referee.crashed(b.id)
		for _, worker := range w.workers {
			if worker.stream != nil && worker.stream.broker == b {
				worker.disconnect()
			}
		}
	case compact:
		e.compacted = e.now().version
	case restore:
		if !e.restored {
			e.restore()
			w.referee.restored()
		}
	case loseWrites:
		w.loseWrites(s.lostWrites())
	case editSpec:
		w.editSpec(s.changesRules())
	case withdrawKind:
		b.lacks[s.kind] = !b.lacks[s.kind]
		w.referee.withdrawn(s.kind)
	case disorder:
		e.unordered[s.kind] = true
	default:
		w.doToWorker(s, w.workers[min(s.worker(), len(w.workers)-1)], b)
	}
	w.referee.changed(&before, &e.now().contents)
}

func (w *world) doToWorker(s scheduleStep, worker *simulatedWorker, b *broker) {
	switch s.action {
	case release:
		worker.old, w.referee.released = !worker.old, true
		fallthrough
	case connect:
		worker.connect(b)
	case answer:
		worker.answer(s.readsStale())
	case killWorker:
		worker.disconnect()
	case poison:
		w.poisoned[s.kind][s.object] = !w.poisoned[s.kind][s.object]
	}
}

func (w *world) tick(d time.Duration) {
	for _, arrive := range w.delayed {
		arrive()
	}
	w.now, w.delayed = w.now.Add(d), nil
	for _, worker := range w.workers {
		worker.obey()
	}
}

func (w *world) catchUp() {
	for _, b := range w.running {
		if b.driver != nil {
			b.catchUp()
		}
	}
}

func (w *world) stats() queue.Stats { return must(w.queue.Stats(context.Background())) }

// checkpoint reads a checkpoint without changing anything, by a batch that is never taken.
func (w *world) checkpoint(name string) string {
	return must(w.queue.Apply(context.Background(), checkpoint.Batch{Revision: w.spec.Revision, Source: name})).Version
}

func (w *world) openStore() { w.queue = memstore.New(func() time.Time { return w.now }).Queue("q") }

// logged makes a call to the store, and remembers it.
func logged[T any](w *world, do func(store.Queue) (T, error)) (T, error) {
	w.log = append(w.log, loggedCall{at: w.now, step: w.referee.clock, repeat: func(q store.Queue) { _, _ = do(q) }})
	return do(w.queue)
}

func (w *world) editSpec(changesRules bool) {
	w.spec.Revision++
	if changesRules {
		w.spec.Rules = fmt.Sprint(w.spec.Revision)
	}
	w.configure()
	w.referee.disturbed()
}

func (w *world) configure() {
	spec := w.spec
	must(logged(w, func(q store.Queue) (queue.InForce, error) { return q.Configure(context.Background(), spec) }))
}

// loseWrites makes the store anew without its last calls. Brokers then put the spec back.
func (w *world) loseWrites(n int) {
	now, kept := w.now, max(0, len(w.log)-n)
	for _, c := range w.log[kept:] {
		w.referee.lost(c.step, c.keys)
	}
	w.openStore()
	w.log = w.log[:kept]
	for _, c := range w.log {
		w.now = c.at
		c.repeat(w.queue)
	}
	// No two resyncs of a real store start in the same microsecond, and so share an ID.
	w.now = now.Add(time.Millisecond)
	w.configure()
	w.referee.disturbed()
}

// stored follows each call that may have made keys ready.
func (w *world) stored() {
	if w.eager {
		w.work()
	}
}

var requesters = slices.Repeat([]string{"worker"}, objectsPerKind)

// work runs every ready key.
func (w *world) work() {
	if w.stats().Ready == 0 {
		return
	}
	leased := must(logged(w, func(q store.Queue) (queue.Exchanged, error) {
		leased := must(q.Exchange(context.Background(), queue.Exchange{Requesters: requesters}))
		var done queue.Exchange
		for _, d := range leased.Deliveries {
			done.Outcomes = append(done.Outcomes, queue.Outcome{Key: d.Key, Token: d.Token})
		}
		_, err := q.Exchange(context.Background(), done)
		return leased, err
	}))
	for _, d := range leased.Deliveries {
		w.referee.ran(keyOf(d.Key), leased.Versions)
	}
}
