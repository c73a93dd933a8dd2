package simulation

import (
	"context"
	"iter"
	"log/slog"
	"slices"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconq/reconq/broker/internal/activation"
	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/cluster"
	"github.com/reconq/reconq/broker/internal/feed"
	"github.com/reconq/reconq/broker/internal/follow"
	"github.com/reconq/reconq/broker/internal/mapping"
)

var discard = slog.New(slog.DiscardHandler)

// broker is one process, and the API server that it talks to. Its driver runs as a coroutine,
// which pauses before each call to the store and after each round.
type broker struct {
	world *world
	id    int
	// lacks has the kinds that its API server does not serve.
	lacks   [kindCount]bool
	readers [kindCount]*simulatedReader
	probes  []chan string
	// mappers are the workers that are connected to it.
	mappers    []*mapping.Worker
	generation uint64

	// driver is nil while the broker is down. revision and rules name the spec that it runs by.
	driver   *feed.Driver
	revision int64
	rules    string

	resume func() (pause, bool)
	halt   func()
	yield  func(pause) bool
	// paused is where the coroutine stands, and fate is what befalls the call that it waits at.
	paused pause
	fate   action
}

// pause is a place at which a driver stops.
type pause uint8

const (
	// roundDue is after a round that left work to do at once.
	roundDue pause = iota
	atCall
	// idle is after a round that asked to wait, or that failed.
	idle
)

// start begins a driver by the spec in force, in place of any that runs.
func (b *broker) start() {
	w := b.world
	leftovers := b.stop()
	if w.plant == LeftoversDropped {
		leftovers = nil
	}
	b.revision, b.rules, b.paused = w.spec.Revision, w.spec.Rules, roundDue
	config := feed.Config{
		Surroundings: follow.Surroundings{Store: storeLink{b}, Cluster: b, Clock: func() time.Time { return w.now }, BatchSize: batchSize, Logger: discard},
		Rules:        w.scenario.rules, Leftovers: leftovers,
	}
	if w.scenario.declared {
		config.Sharing = &mapping.Sharing{Broker: brokerName(b.id), Workers: b}
	}
	b.driver = must(feed.NewDriver(config))
	b.resume, b.halt = iter.Pull(func(yield func(pause) bool) {
		for b.yield = yield; ; {
			next := idle
			if wait, err := b.driver.Round(context.Background(), b.revision); wait <= 0 && err == nil {
				next = roundDue
			}
			if !yield(next) {
				return
			}
		}
	})
}

func (b *broker) stop() (leftovers feed.LeftoversByName) {
	driver := b.driver
	b.driver, b.probes = nil, nil
	if driver != nil {
		b.halt()
		leftovers = driver.Close()
	}
	return leftovers
}

// advance lets the call that the broker waits at meet a fate, and runs on to the next pause.
func (b *broker) advance(fate action) {
	if b.driver != nil {
		b.fate = fate
		b.paused, _ = b.resume()
	}
}

// step is advance for a broker that may first have to get to a call.
func (b *broker) step(fate action) {
	for i := 0; b.paused != atCall && i < 2; i++ {
		b.advance(call)
	}
	if b.paused == atCall {
		b.advance(fate)
	}
}

// maxPauses bounds a catch-up, so that a broker that never rests is a failure and not a hang.
const maxPauses = 1000

// catchUp runs the broker until neither its API server nor the store has anything for it.
func (b *broker) catchUp() {
	if w := b.world; b.driver == nil || b.rules != w.spec.Rules {
		b.start()
	} else {
		b.revision = w.spec.Revision
	}
	// A round that was under way may have missed something, so a whole one has to follow.
	for i, fresh := 0, b.paused != atCall; ; i++ {
		if i == maxPauses {
			b.world.referee.fail("%s does not come to rest", brokerName(b.id))
			return
		}
		if b.advance(call); b.paused != idle {
			continue
		}
		news := false
		for kind := range kindCount {
			for b.deliver(kind, 1) {
				news = true
			}
		}
		for _, w := range b.world.workers {
			for w.stream != nil && w.stream.broker == b && w.answer(b.world.staleReads) {
				news = true
			}
		}
		if fresh && !news {
			return
		}
		fresh = true
	}
}

// deliver makes the API server answer the probes or, if there are none, a kind's cache.
func (b *broker) deliver(kind, choice int) bool {
	if len(b.probes) > 0 && b.world.plant != ProbesUnanswered {
		b.probes[0] <- strconv.Itoa(b.world.etcd.now().version)
		b.probes = b.probes[1:]
		return true
	}
	return b.readers[kind] != nil && b.readers[kind].deliver(choice)
}

// Discover, Subscribe and Probe implement follow.SourceCluster.

func (b *broker) Discover(gvk schema.GroupVersionKind) activation.KindSearch {
	return discovery{b, slices.Index(kindNames[:], gvk.Kind)}
}

func (b *broker) Subscribe(scope cache.Scope, o cache.SubscribeOptions) cache.Reader {
	r := &simulatedReader{broker: b, kind: slices.Index(kindNames[:], scope.Resource.GVK.Kind), status: cache.SubscriptionStatus{State: cache.Syncing}, listing: true}
	if b.world.plant != CheckpointIgnored {
		r.from, _ = strconv.Atoi(o.From)
	}
	b.readers[r.kind] = r
	return r
}

func (b *broker) Probe(cache.Scope) <-chan string {
	b.probes = append(b.probes, make(chan string, 1))
	return b.probes[len(b.probes)-1]
}

type discovery struct {
	broker *broker
	kind   int
}

func (d discovery) Answer() (cluster.Resource, error) {
	if d.broker.lacks[d.kind] {
		return cluster.Resource{}, cluster.ErrNotServed
	}
	return resourceOf(d.kind), nil
}

func (discovery) Close() {}
