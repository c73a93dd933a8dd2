package serving

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/cluster"
	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/mappers"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/refusal"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// sharing says from where the queue's workers get objects, if they may.
type sharing struct {
	name    string
	mappers *mappers.Hub
	waiting func() *waitingSpec
	// caches is nil until a spec is in force.
	caches atomic.Pointer[func() (*cache.Set, error)]
	// turnedAway is the last worker that could not declare its watches, or nil.
	turnedAway atomic.Pointer[turnedAway]
}

// refusalMemory is how long describe shows a worker that was turned away. One that is still there asks again sooner.
const refusalMemory = 15 * time.Second

type turnedAway struct {
	why string
	at  time.Time
}

// ServeMapper runs a Map stream, whose first request has been read, until it ends.
func (q *Instance) ServeMapper(stream mappers.MapStream, first *pb.MapRequest, caller mappers.StreamCaller) error {
	_, err := q.SharedCaches()
	if err == nil {
		return q.Mappers.Serve(stream, first, caller)
	}
	if errors.Is(err, refusal.ErrPrecondition) {
		why := queue.CleanError(fmt.Sprintf("worker %.253q cannot declare its watches: %v", first.GetHello().GetWorker(), err))
		if q.sharing.recentRefusal() == "" {
			q.log.Warn("a stateless worker is turned away", "reason", why)
		}
		q.sharing.turnedAway.Store(&turnedAway{why, time.Now()})
	}
	return err
}

// recentRefusal says why a worker has lately been turned away, or is empty.
func (s *sharing) recentRefusal() string {
	if last := s.turnedAway.Load(); last != nil && time.Since(last.at) < refusalMemory {
		return last.why
	}
	return ""
}

// begin shares by a new spec. It ends the Map streams, which belong to one feed.
func (s *sharing) begin(spec manifest.Spec, caches func() (*cache.Set, error)) {
	shared := func() (*cache.Set, error) {
		if !spec.ShareObjects {
			return nil, s.notShared()
		}
		set, err := caches()
		if err != nil {
			return nil, refusal.New(refusal.ErrUnavailable, "queue %q needs a cluster: %v", s.name, err)
		}
		return set, nil
	}
	s.caches.Store(&shared)
	s.turnedAway.Store(nil)
	s.mappers.Reset(refusal.New(refusal.ErrUnavailable, "the queue's watches are starting again"), func() (*cluster.Cluster, error) {
		set, err := shared()
		if err != nil {
			return nil, err
		}
		return set.Cluster(), nil
	})
}

func (s *sharing) notShared() error {
	if w := s.waiting(); w != nil && w.spec.ShareObjects {
		return refusal.New(refusal.ErrPrecondition, "queue %q does not share objects yet: %s", s.name, w.why())
	}
	return refusal.New(refusal.ErrPrecondition, "queue %q does not share objects; set spec.shareObjects in its manifest", s.name)
}

// SharedCaches returns the caches that the queue's workers read from, or the refusal to give them.
func (q *Instance) SharedCaches() (*cache.Set, error) {
	if err := q.Refused(); err != nil {
		return nil, err
	}
	if shared := q.sharing.caches.Load(); shared != nil {
		return (*shared)()
	}
	return nil, refusal.New(refusal.ErrUnavailable, "queue %q is starting", q.Name)
}
