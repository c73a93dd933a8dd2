package dispatch

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/refusal"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func TestAWorkerGetsNoMoreThanItsCredits(t *testing.T) {
	run(t, queue.DefaultPolicy(), func(f *fixture) {
		w := f.connect(700)
		f.enqueue(1000)
		got := w.listen().GetDeliveries()
		if len(got) != 700 {
			t.Fatalf("got %d keys for 700 credits", len(got))
		}
		w.say(acks(got))
		if heard := w.listen(); len(heard.GetDeliveries()) != 0 || len(heard.GetOutcomeReceipts()) != 700 {
			t.Errorf("700 acks without credits gave %d keys and %d receipts", len(heard.GetDeliveries()), len(heard.GetOutcomeReceipts()))
		}
		if s := f.stats(); s.Totals.Acks != 700 || s.Ready != 300 {
			t.Errorf("stats = %+v", s)
		}
	})
}

func TestKeysAreSpreadOverWorkers(t *testing.T) {
	run(t, queue.DefaultPolicy(), func(f *fixture) {
		var workers []*worker
		for range 3 * maxTakingSessions {
			workers = append(workers, f.connect(8))
		}
		for i := range workers {
			if err := f.q.Enqueue(t.Context(), []queue.Event{{Key: strings.Repeat("k", i+1)}}, nil); err != nil {
				t.Fatal(err)
			}
			synctest.Wait()
		}
		for i, w := range workers {
			if n := len(w.listen().GetDeliveries()); n != 1 {
				t.Errorf("worker %d got %d keys, want 1", i, n)
			}
		}
	})
}

func TestAcksDoNotUpsetTheTurns(t *testing.T) {
	run(t, queue.DefaultPolicy(), func(f *fixture) {
		workers := []*worker{f.connect(8), f.connect(8)}
		for i := range 6 {
			f.enqueue(1)
			got := workers[i%2].listen().GetDeliveries()
			if len(got) != 1 {
				t.Fatalf("key %d did not go to worker %d", i, i%2)
			}
			workers[i%2].say(acks(got))
		}
	})
}

func TestWhatIsSaidDuringOneCallGoesIntoTheNext(t *testing.T) {
	run(t, queue.DefaultPolicy(), func(f *fixture) {
		w := f.connect(100)
		f.enqueue(100)
		got := w.listen().GetDeliveries()
		before, release := f.q.exchanges.Load(), f.q.hold()
		for i := range got {
			w.say(acks(got[i : i+1]))
		}
		release()
		if calls, acked := f.q.exchanges.Load()-before, f.stats().Totals.Acks; calls != 2 || acked != 100 {
			t.Errorf("%d calls made %d acks, want 2 and 100", calls, acked)
		}
	})
}

func TestIdleWorkersCostTheStoreOnlyThePoll(t *testing.T) {
	run(t, queue.DefaultPolicy(), func(f *fixture) {
		w := f.connect(4)
		before := f.q.exchanges.Load()
		for stamp := range uint64(50) {
			w.say(&pb.WorkRequest{Ping: true, Stamp: stamp + 2})
			if got := w.listen().GetStamp(); got != stamp+2 {
				t.Fatalf("ping %d was answered with %d", stamp+2, got)
			}
		}
		time.Sleep(4*pollInterval + 1)
		if calls := f.q.exchanges.Load() - before; calls != 4 {
			t.Errorf("made %d calls in four poll intervals", calls)
		}
	})
}

func TestAnIdleQueueRestsAndStillDeliversAtOnce(t *testing.T) {
	run(t, queue.DefaultPolicy(), func(f *fixture) {
		w := f.connect(4)
		keepSpeaking := func(d time.Duration) {
			for range d / heartbeat {
				time.Sleep(heartbeat)
				w.say(&pb.WorkRequest{Ping: true, Stamp: 2})
				w.listen()
			}
		}
		keepSpeaking(time.Minute)
		before := f.q.exchanges.Load()
		keepSpeaking(time.Minute)
		if calls := f.q.exchanges.Load() - before; calls != int64(time.Minute/idlePollInterval) {
			t.Errorf("made %d calls in a minute", calls)
		}
		f.enqueue(1)
		if got := w.listen().GetDeliveries(); len(got) != 1 {
			t.Errorf("got %v before any time had passed, want the key", got)
		}
	})
}

func TestAmongManyStreamsOnlyIdleWorkersSpeakLess(t *testing.T) {
	run(t, queue.DefaultPolicy(), func(f *fixture) {
		w := f.connect(1)
		told := func() time.Duration { return w.listen().GetHeartbeatInterval().AsDuration() }
		if got := told(); got != heartbeat {
			t.Errorf("alone, the heartbeat is %v", got)
		}
		for range 2 * streamsPerSkip {
			f.connect(0)
		}
		if got := told(); got != 3*heartbeat {
			t.Errorf("in a streamsPerSkip, the heartbeat is %v", got)
		}
		time.Sleep(3 * heartbeat)
		f.enqueue(1)
		if heard := w.listen(); len(heard.GetDeliveries()) != 1 || heard.GetHeartbeatInterval().AsDuration() != heartbeat {
			t.Errorf("after one long heartbeat, the worker heard %v; want a key and the short heartbeat", heard)
		}

		// It now freezes with a credit to spare.
		w.say(&pb.WorkRequest{Credits: 1})
		time.Sleep(8 * heartbeat)
		if heard := w.listen(); len(heard.GetDeliveries()) > 0 {
			t.Errorf("the frozen worker was given its expired key again: %v", heard)
		}

		defer f.q.hold()()
		moved := f.open(&pb.WorkRequest{Renewals: []*pb.Renewal{{Key: "held", Token: 1}}})
		if got := moved.listen().GetHeartbeatInterval().AsDuration(); got != heartbeat {
			t.Errorf("a worker that came with a lease was told the heartbeat %v", got)
		}
	})
}

func TestATermCountsFromTheEchoedStamp(t *testing.T) {
	run(t, queue.DefaultPolicy(), func(f *fixture) {
		w := f.connect(1)
		time.Sleep(2 * time.Second)
		// A stamp that arrives after the lease was asked for must not be the one echoed.
		release := f.q.hold()
		f.enqueue(1)
		time.Sleep(500 * time.Millisecond)
		w.say(&pb.WorkRequest{Stamp: 2})
		release()
		heard := w.listen()
		if ttl := heard.GetDeliveries()[0].GetTerm().GetTtl().AsDuration(); heard.GetStamp() != 1 || ttl != 17*time.Second {
			t.Errorf("the lease lasts %v from stamp %d, want 17s from stamp 1", ttl, heard.GetStamp())
		}
	})
}

func TestASilentWorkerGetsNoKeysUntilItSpeaks(t *testing.T) {
	run(t, queue.DefaultPolicy(), func(f *fixture) {
		w := f.connect(1)
		time.Sleep(2 * heartbeat)
		f.enqueue(1)
		if len(w.listen().GetDeliveries()) != 0 {
			t.Fatal("a silent worker was given a key")
		}
		w.say(&pb.WorkRequest{Ping: true})
		if len(w.listen().GetDeliveries()) != 1 {
			t.Fatal("the worker spoke and got no key")
		}
	})
}

func TestABrokenStreamFreesOnlyWhatItWasNeverGiven(t *testing.T) {
	run(t, queue.DefaultPolicy(), func(f *fixture) {
		w := f.connect(1)
		f.enqueue(3)
		// The second key is stuck in Send, and may have arrived. The third is behind it.
		w.deaf.Store(true)
		w.say(&pb.WorkRequest{Credits: 1})
		w.say(&pb.WorkRequest{Credits: 1})
		w.hangUp()
		if s := f.stats(); s.Leased != 2 || s.Ready != 1 || s.Totals.Releases != 1 {
			t.Errorf("stats = %+v, want 2 leased and 1 released", s)
		}
		if n := len(f.Workers()); n != 0 {
			t.Errorf("%d workers are still listed", n)
		}
	})
}

func TestKeysLeasedForAStreamThatBreaksMeanwhileGoBack(t *testing.T) {
	run(t, queue.DefaultPolicy(), func(f *fixture) {
		w := f.connect(5)
		release := f.q.hold()
		f.enqueue(5)
		w.hangUp()
		synctest.Wait()
		release()
		if s := f.stats(); s.Ready != 5 || s.Totals.Releases != 5 {
			t.Errorf("stats = %+v, want all 5 released", s)
		}
	})
}

func TestDrainedFollowsTheLastDelivery(t *testing.T) {
	run(t, queue.DefaultPolicy(), func(f *fixture) {
		w := f.connect(2)
		release := f.q.hold()
		f.enqueue(5)
		w.say(&pb.WorkRequest{Drain: true, Credits: 3})
		if w.listen().GetDrained() {
			t.Fatal("drained while keys were being leased")
		}
		release()
		heard := w.listen()
		if !heard.GetDrained() || len(heard.GetDeliveries()) != 2 {
			t.Fatalf("heard %v, want 2 keys and drained", heard)
		}
		w.say(acks(heard.GetDeliveries()))
		close(w.requests)
		if ended, err := w.result(); !ended || err != nil || len(w.listen().GetOutcomeReceipts()) != 2 {
			t.Errorf("after closing: ended = %v, err = %v; want both receipts and a clean end", ended, err)
		}
	})
}

func TestAWorkerIsAskedToReconnect(t *testing.T) {
	for name, cause := range map[string]func(*fixture){
		"when the broker stops":  (*fixture).Drain,
		"when its stream is old": func(f *fixture) { f.set(func() { f.sessions[0].retires = time.Now().Add(-1) }) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, queue.DefaultPolicy(), func(f *fixture) {
				w := f.connect(2)
				f.enqueue(1)
				held := w.listen().GetDeliveries()
				cause(f)
				if !w.listen().GetReconnect() {
					t.Fatal("not asked to reconnect")
				}
				f.enqueue(2)
				w.say(acks(held))
				if heard := w.listen(); len(heard.GetDeliveries()) != 0 || !heard.GetOutcomeReceipts()[0].GetAccepted() {
					t.Errorf("heard %v, want a receipt and no key", heard)
				}
				time.Sleep(reconnectGrace + 2*pollInterval)
				if _, err := w.result(); !errors.Is(err, refusal.ErrUnavailable) {
					t.Errorf("a worker that stayed got %v", err)
				}
			})
		})
	}
}

func TestPendingAndPausedQueuesDeliverNothingAndSaySo(t *testing.T) {
	run(t, queue.DefaultPolicy(), func(f *fixture) {
		expect := func(w *worker, state pb.QueueState, keys int) {
			t.Helper()
			if heard := w.listen(); heard.GetStatus().GetState() != state || len(heard.GetDeliveries()) != keys {
				t.Fatalf("heard %v, want %v and %d keys", heard, state, keys)
			}
		}
		pause := func(paused bool) {
			if err := f.q.SetPaused(t.Context(), paused); err != nil {
				t.Fatal(err)
			}
		}
		f.SetStatus(&pb.QueueStatus{State: pb.QueueState_QUEUE_STATE_PENDING})
		w := f.connect(1)
		f.enqueue(1)
		expect(w, pb.QueueState_QUEUE_STATE_PENDING, 0)
		pause(true)
		f.SetStatus(activeStatus)
		expect(w, pb.QueueState_QUEUE_STATE_PAUSED, 0)
		pause(false)
		expect(w, pb.QueueState_QUEUE_STATE_ACTIVE, 1)
	})
}

func TestAShortOutageIsRiddenOutAndALongOneEndsTheStreams(t *testing.T) {
	run(t, queue.DefaultPolicy(), func(f *fixture) {
		w := f.connect(1)
		f.enqueue(1)
		f.q.failure.Store(new(errors.New("connection refused")))
		w.say(acks(w.listen().GetDeliveries()))
		time.Sleep(heartbeat / 2)
		f.q.failure.Store(nil)
		time.Sleep(retryInterval)
		if receipts := w.listen().GetOutcomeReceipts(); len(receipts) != 1 || !receipts[0].GetAccepted() {
			t.Fatalf("after a short outage the receipts are %v", receipts)
		}

		f.q.failure.Store(new(errors.New("connection refused")))
		time.Sleep(heartbeat + 2*pollInterval)
		for _, w := range []*worker{w, f.connect(1)} {
			if _, err := w.result(); !errors.Is(err, refusal.ErrUnavailable) || !strings.Contains(err.Error(), "connection refused") {
				t.Errorf("during a long outage a stream got %v", err)
			}
		}
		f.q.failure.Store(nil)
		time.Sleep(retryInterval)
		if ended, err := f.connect(1).result(); ended {
			t.Errorf("after the outage a stream got %v", err)
		}
	})
}

func TestReleasesOutliveALongOutage(t *testing.T) {
	run(t, queue.DefaultPolicy(), func(f *fixture) {
		w := f.connect(1)
		w.deaf.Store(true)
		f.enqueue(2)
		w.say(&pb.WorkRequest{Credits: 1})
		f.q.failure.Store(new(errors.New("connection refused")))
		w.hangUp()
		time.Sleep(2 * heartbeat)
		f.q.failure.Store(nil)
		time.Sleep(retryInterval)
		if s := f.stats(); s.Totals.Releases != 1 {
			t.Errorf("stats = %+v, want the unsent key released", s)
		}
	})
}

func TestAWorkerThatDoesNotListenIsNotRead(t *testing.T) {
	run(t, queue.DefaultPolicy(), func(f *fixture) {
		w := f.connect(0)
		w.deaf.Store(true)
		for range 3 * maxOutbox {
			w.say(&pb.WorkRequest{Ping: true})
		}
		if read := 3*maxOutbox - len(w.requests); read > maxOutbox+1 {
			t.Errorf("read %d pings that could not be answered", read)
		}
	})
}

func TestWritesReachTheNextDelivery(t *testing.T) {
	run(t, queue.DefaultPolicy(), func(f *fixture) {
		w := f.connect(2)
		f.enqueue(2)
		req := acks(w.listen().GetDeliveries())
		req.Outcomes[0].Writes = []*pb.ReadVersion{{Resource: "pods", ResourceVersion: "10"}, {Resource: "pods", ResourceVersion: "9"}}
		req.Outcomes[1].Writes = []*pb.ReadVersion{{Resource: "pods", ResourceVersion: "not a version"}}
		req.Credits = 2
		w.say(req)
		f.enqueue(2)
		heard := w.listen()
		if v := heard.GetReadVersions(); len(v) != 1 || v[0].GetResourceVersion() != "10" {
			t.Errorf("read versions = %v, want pods at 10", v)
		}
		if d := heard.GetDeliveries(); d[0].GetReadLive() || !d[1].GetReadLive() {
			t.Errorf("deliveries = %v, want only the second to read live", d)
		}
	})
}

func TestRepeatsAreOmittedOnlyOnRequest(t *testing.T) {
	for omit, want := range map[bool]string{false: "[true true][true true][true true]", true: "[true true][false false][false true]"} {
		run(t, queue.DefaultPolicy(), func(f *fixture) {
			w := f.open(&pb.WorkRequest{Hello: &pb.Hello{Worker: "w", Compact: omit}, Credits: 3})
			if err := f.Enqueue(f.t.Context(), []queue.Event{{Key: "a"}, {Key: "b"}, {Key: "c", Cause: queue.Cause{Watch: "pods"}}}, nil); err != nil {
				t.Fatal(err)
			}
			var got string
			for _, d := range w.listen().GetDeliveries() {
				got += fmt.Sprint([]bool{d.GetTerm() != nil, d.GetCause() != nil})
			}
			if got != want {
				t.Errorf("which have a term and a cause: got %s, want %s", got, want)
			}
		})
	}
}

func TestPlainAcksOnACompactStream(t *testing.T) {
	run(t, queue.DefaultPolicy(), func(f *fixture) {
		f.enqueue(1)
		w := f.open(&pb.WorkRequest{Hello: &pb.Hello{Worker: "w", Compact: true}, Credits: 1})
		first := w.listen()
		d := first.GetDeliveries()[0]
		w.say(&pb.WorkRequest{AckedKeys: []string{d.GetKey(), "stale"}, AckedTokens: []uint64{d.GetToken(), 1}})
		heard := w.listen()
		if receipts := heard.GetOutcomeReceipts(); !first.GetCompact() || fmt.Sprint(heard.GetAcceptedOutcomes()) != fmt.Sprint([]uint64{d.GetToken()}) ||
			len(receipts) != 1 || receipts[0].GetToken() != 1 || receipts[0].GetAccepted() || f.stats().Totals.Acks != 1 {
			t.Errorf("heard %v, and then %v", first, heard)
		}
		w.say(&pb.WorkRequest{AckedKeys: []string{"a"}})
		if _, err := w.result(); err == nil || !strings.Contains(err.Error(), "1 acked_keys and 0 acked_tokens") {
			t.Errorf("a key without a token gave %v", err)
		}
	})
}
