// Package mapper is the worker's side of declared watches. It keeps a Map stream open, runs a
// controller's event handlers on the changes that come, and answers with their keys.
//
// A key is never dropped. It either belongs to a batch that the broker confirms as stored, or
// it is forwarded, like an add from a channel.
package mapper

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"google.golang.org/protobuf/proto"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconq/reconq/client/internal/route"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// Reads is what handlers read other objects through.
type Reads interface {
	// Raise makes later reads return a state at or after these versions, which are given by resource.
	Raise(versions map[string]string)
	// Failures counts the reads outside a run that have failed.
	Failures() (count uint64, last error)
	// BeginCall says that a handler is running, until end is called.
	BeginCall() (end func())
}

// Options describes one controller's mapper.
type Options struct {
	Brokers *route.Brokers
	// Hello identifies the worker. [Mapper.Declare] fills in its watches.
	Hello *pb.MapHello
	Reads Reads
	// Forward enqueues a key without using the Map stream. It must not block.
	Forward func(kind string, key *pb.MappedKey)
	// OnBlocked is called with the reason why the controller may not take keys, or with the zero value once it may.
	OnBlocked func(Blocked)
	Logger    logr.Logger
}

// Decode makes the object that a handler expects.
type Decode func(*pb.Object) (client.Object, error)

// Mapper serves the declared watches of one controller.
type Mapper struct {
	Options
	// Gate says when the controller may take keys.
	Gate *MappingGate

	// watches has the listeners of each of the hello's watches.
	watches [][]listener
	// batches counts the goroutines that map a batch. They can outlast their stream by one call.
	batches sync.WaitGroup
}

// listener is a handler as one watch calls it.
type listener struct {
	*Handler
	decode Decode
}

// New returns an empty Watches, whose gate is closed.
func New(o Options) *Mapper {
	return &Mapper{Options: o, Gate: newGate(o.OnBlocked, o.Logger)}
}

// Declare sends a scope's changes to a handler. It must be called before Run.
func (m *Mapper) Declare(scope *pb.ObjectScope, decode Decode, h *Handler) {
	i := slices.IndexFunc(m.Hello.GetWatches(), func(other *pb.ObjectScope) bool { return proto.Equal(scope, other) })
	if i < 0 {
		i = len(m.watches)
		m.Hello.Watches, m.watches = append(m.Hello.Watches, scope), append(m.watches, nil)
	}
	m.watches[i] = append(m.watches[i], listener{h, decode})
}

// Run keeps a Map stream open until ctx ends, and retries after any error or refusal. Before it returns,
// it forwards the keys that no broker has confirmed.
func (m *Mapper) Run(ctx context.Context) {
	rotation := m.Brokers.Rotation()
	for ctx.Err() == nil {
		address, err := rotation.Next(ctx)
		if err == nil {
			s, opened := newStream(m), time.Now()
			if err = s.run(ctx, address, rotation.Patience()); s.served {
				rotation.Served(time.Since(opened))
			}
		}
		if ctx.Err() == nil && !errors.Is(err, errLeft) {
			m.Gate.streamFailed(address.String(), err)
		}
	}
	m.batches.Wait()
	for _, listeners := range m.watches {
		for _, l := range listeners {
			l.late.close()
		}
	}
}

// mapBatch maps each change in turn and passes its result to answer. It stops early if answer returns false.
func (m *Mapper) mapBatch(batch *pb.ChangeBatch, answer func(*pb.MapResult) bool) {
	versions := make(map[string]string, len(batch.GetReadVersions()))
	for _, v := range batch.GetReadVersions() {
		versions[v.GetResource()] = v.GetResourceVersion()
	}
	m.Reads.Raise(versions)

	patience := callLimit
	for i, change := range batch.GetChanges() {
		result := &pb.MapResult{Batch: batch.GetId(), Change: uint32(i)}
		left := budget{turn: turnLimit, call: patience}
		for _, l := range m.watches[batch.GetWatch()] {
			o := l.handle(change, l.decode, &left)
			result.Keys = append(result.Keys, o.keys...)
			if o.err != nil && result.GetError() == "" {
				result.Error = errorText(o.err)
			}
			if errors.Is(o.err, errSlow) {
				patience = shortCallLimit
			}
		}
		if result.GetError() == "" {
			for _, l := range m.watches[batch.GetWatch()] {
				l.late.settle(change)
			}
		}
		if !answer(result) {
			return
		}
	}
}
