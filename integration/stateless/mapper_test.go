package stateless

import (
	"cmp"
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// rawMapper speaks the Map protocol by hand, as a worker in another language would.
type rawMapper struct {
	t       *testing.T
	stream  pb.ObjectService_MapClient
	cancel  context.CancelFunc
	sending sync.Mutex
	// frozen stops all requests, and failing makes each result an error.
	frozen, failing atomic.Bool

	batches chan *pb.ChangeBatch
	stored  sync.Map
	moved   atomic.Bool
	ended   chan error
}

func widgetScope(r *rig.Rig) *pb.ObjectScope {
	return &pb.ObjectScope{ApiVersion: rig.Widget.APIVersion, Kind: rig.Widget.Kind, Namespace: r.Namespace}
}

func openMapper(t *testing.T, b *rig.Broker, name string, watches ...*pb.ObjectScope) *rawMapper {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	stream, err := pb.NewObjectServiceClient(b.Dial()).Map(ctx)
	rig.Must(t, err)
	m := &rawMapper{t: t, stream: stream, cancel: cancel, batches: make(chan *pb.ChangeBatch, 100), ended: make(chan error, 1)}
	m.send(&pb.MapRequest{Hello: &pb.MapHello{Queue: "q", Worker: name, Revision: "1", Watches: watches}})
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(m.read)
	running.Go(func() {
		for ticks := time.Tick(300 * time.Millisecond); ctx.Err() == nil; <-ticks {
			m.send(&pb.MapRequest{})
		}
	})
	return m
}

func (m *rawMapper) read() {
	for {
		response, err := m.stream.Recv()
		if err != nil {
			m.ended <- err
			return
		}
		if response.GetBatch() != nil {
			m.batches <- response.GetBatch()
		}
		for _, id := range response.GetStored() {
			m.stored.Store(id, true)
		}
		if response.GetReconnect() {
			m.moved.Store(true)
			m.leave()
		}
	}
}

// send leaves it to read to report a stream that has ended.
func (m *rawMapper) send(request *pb.MapRequest) {
	m.sending.Lock()
	defer m.sending.Unlock()
	if !m.frozen.Load() {
		_ = m.stream.Send(request)
	}
}

func (m *rawMapper) leave() {
	m.sending.Lock()
	defer m.sending.Unlock()
	m.frozen.Store(true)
	_ = m.stream.CloseSend() // It never fails.
}

func receive[T any](t *testing.T, what string, from <-chan T) (got T) {
	t.Helper()
	select {
	case got = <-from:
	case <-time.After(rig.Patience):
		t.Fatalf("gave up waiting for %s", what)
	}
	return got
}

func (m *rawMapper) next() *pb.ChangeBatch { return receive(m.t, "a batch", m.batches) }
func (m *rawMapper) end() error            { return receive(m.t, "the stream's end", m.ended) }

// answer gives each change its object's own key.
func (m *rawMapper) answer(batch *pb.ChangeBatch) {
	request := &pb.MapRequest{}
	for i, c := range batch.GetChanges() {
		result := &pb.MapResult{Batch: batch.GetId(), Change: uint32(i), Keys: []*pb.MappedKey{{Key: keyOfChange(c)}}}
		if m.failing.Load() {
			result.Keys, result.Error = nil, "the worker is broken"
		}
		request.Results = append(request.Results, result)
	}
	m.send(request)
}

// serve answers every batch from now on.
func (m *rawMapper) serve() {
	var running sync.WaitGroup
	m.t.Cleanup(running.Wait)
	running.Go(func() {
		for {
			select {
			case batch := <-m.batches:
				m.answer(batch)
			case <-m.t.Context().Done():
				return
			}
		}
	})
}

func metadataOf(o *pb.Object) metav1.ObjectMeta {
	var object metav1.PartialObjectMetadata
	_ = json.Unmarshal(o.GetData(), &object) // An empty result fails the test that looks at it.
	return object.ObjectMeta
}

func keyOfChange(c *pb.Change) string {
	o := metadataOf(cmp.Or(c.GetNew(), c.GetOld()))
	return o.Namespace + "/" + o.Name
}
