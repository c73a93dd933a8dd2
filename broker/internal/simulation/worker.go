package simulation

import (
	"slices"
	"strconv"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/mapping"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/roster"
)

const maxWorkers = 2

// simulatedWorker is a process that declares watches and maps their changes.
type simulatedWorker struct {
	world *world
	id    int
	// old says that it runs the older of two releases. That one does not watch the scenario's
	// last kind, and has a predicate that drops each write to the last Site.
	old bool
	// stream is nil while it is not connected.
	stream *workerConnection
}

// workerConnection is a worker's connection to a broker. It implements mapping.Link.
type workerConnection struct {
	worker *simulatedWorker
	broker *broker
	// calls wait for an answer. moving says that the broker has asked the worker to go elsewhere.
	calls  []*batch
	moving bool
}

// batch implements mapping.Call.
type batch struct {
	stream   *workerConnection
	kind     int
	changes  []mapping.WorkerChange
	versions []queue.ReadVersion

	results []mapping.ChangeResult
	ended   bool
}

func (w *simulatedWorker) connect(b *broker) {
	if w.disconnect(); b.driver == nil {
		return
	}
	w.stream = &workerConnection{worker: w, broker: b}
	described := &mapping.Worker{Link: w.stream, Name: strconv.Itoa(w.id), Revision: strconv.FormatBool(w.old), WantsResync: true, Watches: map[string]roster.Declaration{}}
	for kind := range w.world.scenario.kinds {
		if d := (roster.Declaration{APIVersion: "v1", Kind: kindNames[kind], Form: cache.AsJSON}); !w.old || kind == sites || kind < w.world.scenario.kinds-1 {
			described.Watches[d.Name()] = d
		}
	}
	b.mappers, b.generation = append(slices.Clip(b.mappers), described), b.generation+1
}

func (w *simulatedWorker) disconnect() {
	s := w.stream
	if s == nil {
		return
	}
	s.broker.mappers = slices.DeleteFunc(slices.Clone(s.broker.mappers), func(other *mapping.Worker) bool { return other.Link == s })
	s.broker.generation++
	for _, call := range s.calls {
		call.ended = true
		w.world.referee.disturbed()
	}
	w.stream = nil
}

// obey moves a worker that was asked to, to the next broker that is up.
func (w *simulatedWorker) obey() {
	if w.stream == nil || !w.stream.moving || w.world.plant == WorkersNeverMove {
		return
	}
	brokers, from := w.world.running, w.stream.broker.id
	for i := range brokers {
		if b := brokers[(from+1+i)%len(brokers)]; b.driver != nil {
			w.connect(b)
			return
		}
	}
}

// answer maps the oldest batch that waits, and reports whether there was one. Its reads are either
// current, or as old as the batch allows.
func (w *simulatedWorker) answer(stale bool) bool {
	if w.stream == nil || len(w.stream.calls) == 0 {
		return false
	}
	call, e := w.stream.calls[0], w.world.etcd
	w.stream.calls, call.ended = w.stream.calls[1:], true
	view := e.now().contents
	if stale {
		view = e.oldestAllowed(call.versions)
	}
	for _, c := range call.changes {
		call.results = append(call.results, w.handle(&view, call.kind, c))
	}
	return true
}

func (w *simulatedWorker) handle(view *contents, kind int, c mapping.WorkerChange) (result mapping.ChangeResult) {
	var keys []int
	for _, state := range []*cache.Object{c.Old, c.New} {
		if state == nil {
			continue
		}
		o := &object{state, keyOf(state.Name), keyOf(state.Labels()["target"])}
		if w.world.poisoned[kind][o.name] {
			w.world.referee.handlerFailed(w.stream.broker.id, kind, o.name)
			return mapping.ChangeResult{Error: "the handler panicked"}
		}
		if dropped := w.old && kind == sites && o.name == objectsPerKind-1 && c.New != nil; !dropped {
			keys = append(keys, w.world.referee.keysOf(view, kind, o)...)
		}
	}
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		result.Keys = append(result.Keys, mapping.Key{Key: "n/" + objectNames[key]})
	}
	return result
}

func (s *workerConnection) Send(watch string, changes []mapping.WorkerChange, versions []queue.ReadVersion) mapping.Call {
	call := &batch{stream: s, kind: kindOf(watch), changes: slices.Clone(changes), versions: versions, ended: s.worker.stream != s}
	if !call.ended {
		s.calls = append(s.calls, call)
	}
	return call
}

func (s *workerConnection) Move() { s.moving = true }

// Results is asked once more at most after the batch has ended, so it need not forget them.
func (b *batch) Results() ([]mapping.ChangeResult, bool) { return b.results, b.ended }
func (*batch) Stored()                                   {}

func (b *batch) Dropped() {
	if w := b.stream.worker; w.stream == b.stream {
		w.disconnect()
	}
}

// Mappers, Any and Tell implement mapping.Workers.

func (b *broker) Mappers() ([]*mapping.Worker, uint64) { return b.mappers, b.generation }
func (b *broker) Any() bool                            { return len(b.mappers) > 0 }
func (*broker) Tell(map[string]mapping.WatchStatus)    {}
