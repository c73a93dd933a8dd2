package serving

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
)

// resource stands for what the API server says of the queue's resource.
type resource struct{ atomic.Pointer[queue.Origin] }

func (r *resource) becomes(uid string, generation int64) queue.Origin {
	r.Store(&queue.Origin{UID: uid, Generation: generation})
	return *r.Load()
}

func (s *scene) follow(name string, r *resource, text string, origin queue.Origin) *broker {
	store := s.open()
	b := &broker{scene: s, link: &link{Queue: store.Queue("q")}}
	b.Instance = Start(Options{
		Name: "q", Broker: name, Store: linkedStore{store, b.link}, Cluster: s.in(home.Config).cluster, MaxStreamAge: time.Hour,
		Logger:  slog.New(slog.NewTextHandler(s.t.Output(), nil)).With("broker", name),
		Current: func(context.Context, string) (queue.Origin, error) { return *r.Load(), nil },
	}, Manifest{Spec: s.spec(text), Origin: origin})
	s.t.Cleanup(b.stop)
	return b
}

func TestOnlyTheResourceAsItIsNowStaysInForce(t *testing.T) {
	t.Parallel()
	for name, now := range map[string]queue.Origin{
		"edited": {UID: "a", Generation: 6}, "made anew": {UID: "b", Generation: 1}, "restored from a backup": {UID: "a", Generation: 2},
	} {
		t.Run(name, func(t *testing.T) {
			s, r := newScene(t), &resource{}
			old := r.becomes("a", 5)
			a := s.follow("A", r, first, old)
			a.runsBy(first)
			a.Offer(Manifest{Spec: s.spec(second), Origin: r.becomes(now.UID, now.Generation)})
			a.runsBy(second)
			revision := a.revision()

			lagging := s.follow("B", r, first, old)
			lagging.runsBy(second)
			lagging.agrees()
			if inForce, err := s.queue.Spec(t.Context()); err != nil || inForce.Revision != revision || inForce.Origin != now {
				t.Errorf("the store has %+v, %v; want revision %d of %v", inForce, err, revision, now)
			}
		})
	}
}

func TestAGoodGenerationWinsThoughALaterOneHasMistakes(t *testing.T) {
	s, r := newScene(t), &resource{}
	a := s.follow("A", r, first, r.becomes("a", 1))
	a.runsBy(first)
	r.becomes("a", 3)
	a.Offer(Manifest{Spec: s.spec(second), Origin: queue.Origin{UID: "a", Generation: 2}})
	a.runsBy(second)
}

func TestALaggingBrokerStartsFirstAfterALossOfWrites(t *testing.T) {
	s, r := newScene(t), &resource{}
	a := s.follow("A", r, second, r.becomes("a", 2))
	a.runsBy(second)
	a.link.cut(true)
	must(t, s.admin.FlushAll(t.Context()).Err())
	lagging := s.follow("B", r, first, queue.Origin{UID: "a", Generation: 1})
	lagging.runsBy(first)

	a.link.cut(false)
	lagging.runsBy(second)
	a.runsBy(second)
	s.stored(second)
}
