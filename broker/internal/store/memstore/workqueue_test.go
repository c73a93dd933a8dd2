package memstore_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/util/workqueue"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/store"
	"github.com/reconq/reconq/broker/internal/store/memstore"
)

// twins is a queue and client-go's workqueue, used as a controller uses one:
//
//	Add(k)                          an event
//	AddAfter(k, d)                  an event with a delay
//	Get()                           a lease
//	Forget(k), Done(k)              ack
//	Forget(k), AddAfter(k), Done(k) ack with a requeue
//	AddRateLimited(k), Done(k)      nack
//	Len(), NumRequeues(k)           the ready keys, a key's failures
type twins struct {
	t      *testing.T
	ours   store.Queue
	theirs workqueue.TypedRateLimitingInterface[string]
	tokens map[string]uint64
}

// inBubble runs a test on synctest's clock.
func inBubble(t *testing.T, name string, test func(*twins)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			// The workqueue has no jitter, and its leases never end.
			p := queue.DefaultPolicy()
			p.JitterPercent, p.LeaseTTL, p.MaxDelay = 0, queue.MaxDuration, 100*time.Millisecond
			w := &twins{
				t: t, ours: memstore.New(time.Now).Queue("q"), tokens: map[string]uint64{},
				theirs: workqueue.NewTypedRateLimitingQueue(workqueue.NewTypedItemExponentialFailureRateLimiter[string](p.InitialDelay, p.MaxDelay)),
			}
			defer w.theirs.ShutDown()
			_, err := w.ours.Configure(t.Context(), queue.Spec{Policy: p})
			w.check(err)
			test(w)
		})
	})
}

func (w *twins) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *twins) exchange(x queue.Exchange) queue.Exchanged {
	synctest.Wait()
	out, err := w.ours.Exchange(w.t.Context(), x)
	w.check(err)
	return out
}

func (w *twins) add(key string, delay time.Duration) {
	w.theirs.AddAfter(key, delay)
	w.check(w.ours.Enqueue(w.t.Context(), []queue.Event{{Key: key, Delay: delay}}, nil))
	synctest.Wait()
}

func (w *twins) sleep(d time.Duration) {
	time.Sleep(d)
	w.exchange(queue.Exchange{})
}

// get takes every ready key from each queue.
func (w *twins) get() (ours, theirs []string) {
	for _, d := range w.exchange(queue.Exchange{Requesters: slices.Repeat([]string{"w"}, queue.BatchSize)}).Deliveries {
		ours, w.tokens[d.Key] = append(ours, d.Key), d.Token
	}
	for w.theirs.Len() > 0 {
		key, _ := w.theirs.Get()
		theirs = append(theirs, key)
	}
	return ours, theirs
}

func (w *twins) expect(wantOurs, wantTheirs string) {
	w.t.Helper()
	if ours, theirs := w.get(); fmt.Sprint(ours) != wantOurs || fmt.Sprint(theirs) != wantTheirs {
		w.t.Fatalf("got %v, and %v from the workqueue; want %s and %s", ours, theirs, wantOurs, wantTheirs)
	}
}

func (w *twins) done(key string, result queue.Result, requeue time.Duration) {
	if result == queue.Nack {
		w.theirs.AddRateLimited(key)
	} else {
		w.theirs.Forget(key)
	}
	if requeue > 0 {
		w.theirs.AddAfter(key, requeue)
	}
	w.theirs.Done(key)
	w.exchange(queue.Exchange{Outcomes: []queue.Outcome{{Key: key, Token: w.tokens[key], Result: result, After: requeue}}})
	delete(w.tokens, key)
}

func (w *twins) record(key string) queue.Record {
	r, _, err := w.ours.Get(w.t.Context(), key)
	w.check(err)
	return r
}

// The histories keep clear of what TestDiffersFromWorkqueue pins: a key gets no
// event while its retry or requeue is pending, and order is compared only where
// nothing has failed.
func TestAgreesWithWorkqueue(t *testing.T) {
	keys := []string{"a", "b", "c", "d", "e", "f"}
	for seed := range uint64(20) {
		inBubble(t, fmt.Sprint("seed ", seed), func(w *twins) {
			random, failing := rand.New(rand.NewPCG(seed, 0)), seed%2 == 1
			// Timers that tie fire in no set order, so each key has its own microsecond.
			delay := func(i int) time.Duration {
				return time.Duration(1+random.IntN(30))*time.Millisecond + time.Duration(i)*time.Microsecond
			}
			runs := 0
			for step := range 500 {
				i := random.IntN(len(keys))
				key := keys[i]
				r := w.record(key)
				leased, quiet := w.tokens[key] != 0, r.Owed.Due == 0 && r.Timer.At == 0
				switch n := random.IntN(10); {
				case n < 2 && r.Next.At == 0:
					w.add(key, time.Duration(n)*delay(i))
				case n < 4:
					w.sleep(time.Duration(random.IntN(20)) * time.Millisecond)
				case n < 6:
					ours, theirs := w.get()
					if runs += len(ours); failing {
						slices.Sort(ours)
						slices.Sort(theirs)
					}
					if !slices.Equal(ours, theirs) {
						w.t.Fatalf("step %d: got %v, and %v from the workqueue", step, ours, theirs)
					}
				case leased && quiet && failing && n < 9:
					w.done(key, queue.Nack, 0)
				case leased && quiet && n == 8:
					w.done(key, queue.Ack, delay(i))
				case leased:
					w.done(key, queue.Ack, 0)
				}

				stats, err := w.ours.Stats(w.t.Context())
				w.check(err)
				if failures := w.record(key).Failures; stats.Ready != w.theirs.Len() || failures != w.theirs.NumRequeues(key) {
					w.t.Fatalf("step %d: %d keys are ready and %s has %d failures; the workqueue says %d and %d",
						step, stats.Ready, key, failures, w.theirs.Len(), w.theirs.NumRequeues(key))
				}
			}
			if runs < 20 {
				w.t.Fatalf("only %d runs were compared", runs)
			}
		})
	}
}

func TestDiffersFromWorkqueue(t *testing.T) {
	for name, result := range map[string]queue.Result{"retry": queue.Nack, "requeue": queue.Ack} {
		inBubble(t, "an earlier run replaces a "+name+", where the workqueue runs again", func(w *twins) {
			w.add("a", 0)
			w.expect("[a]", "[a]")
			w.done("a", result, map[queue.Result]time.Duration{queue.Ack: time.Minute}[result])
			w.add("a", 0)
			w.expect("[a]", "[a]")
			w.done("a", queue.Ack, 0)
			w.sleep(time.Hour)
			w.expect("[]", "[a]")
		})
	}
	inBubble(t, "a delay outlives a retry, where the workqueue has one timer for both", func(w *twins) {
		w.add("a", 0)
		w.add("a", time.Minute)
		w.expect("[a]", "[a]")
		w.done("a", queue.Nack, 0)
		w.sleep(time.Second)
		w.expect("[a]", "[a]")
		w.done("a", queue.Ack, 0)
		w.sleep(time.Hour)
		w.expect("[a]", "[]")
	})
	inBubble(t, "fresh work goes before a retry, where the workqueue has one line", func(w *twins) {
		w.add("failing", 0)
		w.expect("[failing]", "[failing]")
		w.done("failing", queue.Nack, 0)
		w.sleep(time.Second)
		w.add("fresh", 0)
		w.expect("[fresh failing]", "[failing fresh]")
	})
}
