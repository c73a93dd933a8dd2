package tail

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/store"
)

// source is a queue whose activities the test makes up.
type source struct {
	store.Queue
	give          queue.Listener
	subscriptions int
}

func (s *source) Tail(ctx context.Context, listener queue.Listener) error {
	s.give = listener
	s.subscriptions++
	listener(nil, 0)
	<-ctx.Done()
	return ctx.Err()
}

func join(t *testing.T, h *Subscriptions, s *source, wants func(string) bool) *ActivityReader {
	t.Helper()
	r := h.Join("q", s, wants)
	if err := r.Listening(t.Context()); err != nil {
		t.Fatal(err)
	}
	return r
}

func all(string) bool { return true }

func expect(t *testing.T, r *ActivityReader, wantLost uint64, want string) {
	t.Helper()
	activities, lost, err := r.Next(t.Context())
	if err != nil || lost != wantLost || len(activities) != 1 || activities[0].Key != want {
		t.Fatalf("got %v after %d lost, error %v; want %q after %d", activities, lost, err, want, wantLost)
	}
}

func TestReadersShareASubscriptionUntilTheLastLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, s := &Subscriptions{}, &source{}
		first, second := join(t, h, s, all), join(t, h, s, func(key string) bool { return key == "b" })
		first.Close()
		synctest.Wait()
		s.give([]queue.Activity{{Key: "a"}, {Key: "b"}}, 0)
		expect(t, second, 0, "b")
		second.Close()
		h.Wait()
		if s.subscriptions != 1 || len(h.byQueue) != 0 {
			t.Errorf("%d subscriptions were made, and %d are left", s.subscriptions, len(h.byQueue))
		}
	})
}

func TestAGapKeepsItsPlaceAndTheEndComesLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, s, cause := &Subscriptions{}, &source{}, errors.New("removed")
		r := join(t, h, s, all)
		s.give([]queue.Activity{{Key: "a"}}, 0)
		s.give(nil, 3)
		s.give([]queue.Activity{{Key: "b"}}, 4)
		h.End("q", cause)
		expect(t, r, 0, "a")
		expect(t, r, 7, "b")
		if _, _, err := r.Next(t.Context()); !errors.Is(err, cause) {
			t.Errorf("ended with %v", err)
		}
	})
}

func TestAFullBacklogDropsTheOldest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const given, gap = 2 * maxBacklog / itemBytes, 5
		h, s := &Subscriptions{}, &source{}
		r := join(t, h, s, all)
		defer r.Close()
		s.give(nil, gap)
		for i := range given {
			s.give([]queue.Activity{{Key: strconv.Itoa(i)}}, 0)
		}
		activities, lost, err := r.Next(t.Context())
		if err != nil || len(activities) != queue.BatchSize || lost < given/2 || activities[0].Key != strconv.Itoa(int(lost-gap)) {
			t.Fatalf("got %d activities after %d lost, error %v", len(activities), lost, err)
		}
	})
}
