// Package mappers serves the Map streams of one queue, on which workers declare watches
// and turn their changes into keys. To package mapping it is the queue's workers.
package mappers

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/reconq/reconq/broker/internal/cluster"
	"github.com/reconq/reconq/broker/internal/mapping"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// MapStream is a worker's connection. Recv must return once Serve has.
type MapStream interface {
	Context() context.Context
	Recv() (*pb.MapRequest, error)
	Send(*pb.MapResponse) error
}

// StreamCaller is who has opened a stream.
type StreamCaller interface {
	// MayRead returns an error that wraps refusal.ErrDenied for a definite no.
	MayRead(ctx context.Context, group, resource, namespace string) error
}

// Options describes the queue. None of the functions may block.
type Options struct {
	// MaxStreamAge is about how long a stream lasts before its worker is asked to reconnect.
	MaxStreamAge time.Duration
	// HasWorkers reports whether the queue has Work streams.
	HasWorkers func() bool
	// OnNews is called when the mappers have changed, or one has answered.
	OnNews func()
	// OnApplication is called when a worker has to wait for SetApplication.
	OnApplication func()
}

// Hub holds a queue's Map streams. It is safe for concurrent use.
type Hub struct {
	Options

	// mu also guards the sessions and their calls.
	mu       sync.Mutex
	sessions []*mapSession
	// mappers is replaced and never changed, and generation counts that.
	mappers    []*mapping.Worker
	generation uint64
	statuses   map[string]mapping.WatchStatus
	// application is the one whose watches are taken up, and is empty until that is decided.
	application string
	// cluster gives a new stream the way to find its kinds, or says why it is turned away.
	cluster  func() (*cluster.Cluster, error)
	draining bool
}

// New returns a hub that has to be given a cluster by Reset.
func New(o Options) *Hub { return &Hub{Options: o} }

// Reset ends every stream with cause. Each new stream calls cluster, and is refused if that returns an error.
func (h *Hub) Reset(cause error, cluster func() (*cluster.Cluster, error)) {
	h.change(func() {
		h.cluster, h.statuses = cluster, nil
		for _, s := range h.sessions {
			s.end(cause)
		}
	})
}

// Drain asks every worker to reconnect elsewhere, and turns new streams away.
func (h *Hub) Drain() {
	h.change(func() {
		h.draining = true
		for _, s := range h.sessions {
			s.retire()
		}
	})
}

// Applications returns those of the connected workers.
func (h *Hub) Applications() (names []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.sessions {
		if name := s.hello.GetApplication(); name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// SetApplication says whose watches are taken up.
func (h *Hub) SetApplication(name string) {
	h.mu.Lock()
	same := h.application == name
	h.mu.Unlock()
	if !same {
		h.change(func() { h.application = name })
	}
}

// Mappers implements mapping.Workers.
func (h *Hub) Mappers() ([]*mapping.Worker, uint64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.mappers, h.generation
}

// Any implements mapping.Workers.
func (h *Hub) Any() bool { return h.HasWorkers() }

// Tell implements mapping.Workers.
func (h *Hub) Tell(statuses map[string]mapping.WatchStatus) {
	h.change(func() { h.statuses = statuses })
}

// change makes an edit under the lock, and then tells the driver and the workers what follows from it.
func (h *Hub) change(edit func()) {
	h.mu.Lock()
	edit()
	var mappers []*mapping.Worker
	for _, s := range h.sessions {
		if s.updateStatuses(); s.maps() {
			mappers = append(mappers, s.worker)
		}
	}
	if !slices.Equal(mappers, h.mappers) {
		h.mappers, h.generation = mappers, h.generation+1
	}
	h.mu.Unlock()
	h.OnNews()
}

func poke(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
