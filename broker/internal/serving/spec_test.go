package serving

import (
	"bytes"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/store"
	"github.com/reconq/reconq/broker/internal/store/memstore"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	first  = "maxInFlight: 1"
	second = "maxInFlight: 2"
	third  = "maxInFlight: 3"
)

func TestTheSpecLoadedLastWins(t *testing.T) {
	s := newScene(t)
	a, b := s.start("A", first), s.start("B", second)
	a.runsBy(second)

	// To read an unchanged file again is not to load a spec.
	a.Offer(Manifest{Spec: s.spec(first)})
	a.agrees()
	s.stored(second)

	a.Offer(Manifest{Spec: s.spec(third)})
	b.runsBy(third)
	s.stored(third)
}

// losses are the ways to lose what is written after they are prepared.
var losses = map[string]func(*scene) (lose func()){
	"flush":        func(s *scene) func() { return func() { must(s.t, s.admin.FlushAll(s.t.Context()).Err()) } },
	"old snapshot": (*scene).snapshot,
}

func TestAnAdoptedSpecOutlivesItsBrokerAndALossOfWrites(t *testing.T) {
	t.Parallel()
	for name, prepare := range losses {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			a := s.start("A", first)
			lose := prepare(s)
			s.start("B", second).stop()
			a.runsBy(second)

			lose()
			a.agrees()
			s.stored(second)
			a.runsBy(second)
		})
	}
}

func TestAStaleBrokerIsFirstBackAfterALossOfWrites(t *testing.T) {
	t.Parallel()
	for name, prepare := range losses {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			a := s.start("A", first)
			lose := prepare(s)
			a.link.cut(true)
			b := s.start("B", second)
			b.link.cut(true)

			lose()
			a.link.cut(false)
			a.agrees()
			s.stored(first)
			b.link.cut(false)
			a.runsBy(second)
			b.runsBy(second)
			s.stored(second)
		})
	}
}

func TestASpecWithAnUnknownFieldLeavesTheQueuePending(t *testing.T) {
	s := newScene(t)
	a := s.start("A", first)
	later := pack(s.spec(second))
	later.Manifest = []byte(`{"maxInFlight":2,"fromALaterRelease":true}`)
	_, err := s.open().Queue("q").Configure(t.Context(), later)
	must(t, err)

	a.agrees()
	status, _ := a.Describe()
	if status.GetState() != pb.QueueState_QUEUE_STATE_PENDING || status.GetReason() != "SpecUnreadable" || !strings.Contains(status.GetMessage(), "fromALaterRelease") {
		t.Errorf("got %v, want pending, with the field's name", status)
	}
	if err := a.Reachable(); err != nil {
		t.Errorf("the queue takes its broker out of service: %v", err)
	}
	if inForce, err := s.queue.Spec(t.Context()); err != nil || !bytes.Equal(inForce.Manifest, later.Manifest) {
		t.Errorf("the store has %s, %v; want the later spec untouched", inForce.Manifest, err)
	}

	s.start("B", first)
	a.runsBy(first)
}

func TestAPauseOutlivesItsBrokerAndItsSpec(t *testing.T) {
	s := newScene(t)
	a := s.start("A", first)
	must(t, a.Store.SetPaused(t.Context(), true))
	must(t, a.Store.Enqueue(t.Context(), []queue.Event{{Key: "k"}}, nil))
	a.stop()

	b := s.start("B", second)
	take := queue.Exchange{Requesters: []string{"worker"}}
	if got, err := b.Store.Exchange(t.Context(), take); err != nil || !got.Paused || len(got.Deliveries) > 0 {
		t.Fatalf("got %+v, %v; want a paused queue that delivers nothing", got, err)
	}
	must(t, s.start("C", second).Store.SetPaused(t.Context(), false))
	if got, err := b.Store.Exchange(t.Context(), take); err != nil || got.Paused || len(got.Deliveries) != 1 {
		t.Fatalf("got %+v, %v; want the key", got, err)
	}
}

func TestTheNextResyncTimeOutlivesItsBroker(t *testing.T) {
	t.Parallel()
	// Redis's clock cannot be moved.
	var ahead atomic.Int64
	memory := memstore.New(func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) })
	s := &scene{t: t, open: func() store.Store { return memory }, queue: memory.Queue("q")}
	start := func(name string) *broker { return s.in(home.Config).start(name, oneKey+", resyncPeriod: 1h") }
	// The queue has one key, so each event is a resync.
	resyncs := func(b *broker, want int64) {
		t.Helper()
		count := func() int64 {
			stats, err := s.queue.Stats(t.Context())
			must(t, err)
			return stats.Totals.Events
		}
		await(t, "a resync", func() bool { return count() >= want })
		b.agrees()
		if got := count(); got != want {
			t.Fatalf("got %d resyncs, want %d", got, want)
		}
	}

	a := start("A")
	resyncs(a, 1)
	a.stop()
	ahead.Store(int64(40 * time.Minute))
	b, c := start("B"), start("C")
	resyncs(b, 1)
	ahead.Store(int64(61 * time.Minute))
	resyncs(c, 2)
}
