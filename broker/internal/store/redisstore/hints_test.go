package redisstore

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/redistest"
)

func TestHintsReachOtherBrokers(t *testing.T) {
	t.Parallel()
	ctx, url := t.Context(), redistest.Start(t).URL
	here, there := open(t, url, ""), open(t, url, "")
	q := configured(t, here)
	settle := func(result queue.Result, key string) func() {
		return func() {
			r, _, err := q.Get(ctx, key)
			check(t, err)
			_, err = q.Exchange(ctx, queue.Exchange{Outcomes: []queue.Outcome{{Key: key, Token: r.Lease.Token, Result: result}}})
			check(t, err)
		}
	}
	wake := make(chan struct{}, 1)
	defer there.Subscribe("q", wake)()
	// Hints come in order, so all earlier ones have come once the marker has. Each marker has
	// its own name, since the first can be woken twice: subscribing to the channel wakes every queue.
	catchUp := func() {
		marker, name := make(chan struct{}, 1), rand.Text()
		defer there.Subscribe(name, marker)()
		for here.client.Publish(ctx, here.hintChannel(), "test "+name).Val() < 2 {
			check(t, ctx.Err())
		}
		<-marker
	}
	expectHint := func(what string, change func()) {
		catchUp()
		select {
		case <-wake:
		default:
		}
		change()
		if catchUp(); len(wake) == 0 {
			t.Errorf("no hint after %s", what)
		}
	}

	expectHint("an event", func() { add(t, q, "a") })
	take(t, q, "a")
	expectHint("an earlier timer", func() { check(t, q.Enqueue(ctx, []queue.Event{{Key: "later", Delay: 30 * time.Minute}}, nil)) })
	expectHint("a release", settle(queue.Release, "a"))
	check(t, q.SetPaused(ctx, true))
	expectHint("resuming", func() { check(t, q.SetPaused(ctx, false)) })

	limited := *q.spec.Load()
	limited.InForce, limited.Policy.MaxInFlight = queue.InForce{Manifest: []byte("limited")}, 1
	expectHint("a new spec", func() {
		_, err := q.Configure(ctx, limited)
		check(t, err)
	})
	take(t, q, "a")
	add(t, q, "b")
	expectHint("an ack that frees the only slot", settle(queue.Ack, "a"))

	take(t, q, "b")
	add(t, q, "c")
	check(t, q.Enqueue(ctx, []queue.Event{{Key: "gone", Delay: time.Microsecond}}, nil))
	_, err := q.Drop(ctx, []string{"gone"})
	check(t, err)
	expectHint("such an ack in a call that also looks for due keys", settle(queue.Ack, "b"))
}
