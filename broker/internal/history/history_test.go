package history

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/store"
	"github.com/reconq/reconq/broker/internal/store/memstore"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

var defaults = Limits{MaxSize: 4 << 20, RunsPerKey: 10}

// world is a queue on a virtual clock. A test makes up its runs, and says when they are stored.
type world struct {
	t     *testing.T
	now   time.Time
	store store.Queue
	token uint64
	*Recorder
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, now: time.Unix(1_900_000_000, 0)}
	w.store = memstore.New(func() time.Time { return w.now }).Queue("q")
	if _, err := w.store.Configure(t.Context(), queue.Spec{Policy: queue.DefaultPolicy()}); err != nil {
		t.Fatal(err)
	}
	w.Recorder = w.recorder(w.store)
	return w
}

func (w *world) recorder(s store.History) *Recorder {
	r := NewRecorder(s, slog.New(slog.DiscardHandler))
	r.SetLimits(defaults)
	return r
}

func (w *world) pass(d time.Duration) { w.now = w.now.Add(d) }

func (w *world) start(r *Recorder, d queue.Delivery) uint64 {
	w.token++
	d.Token, d.Attempt = w.token, max(d.Attempt, 1)
	r.Exchanged(&queue.Exchange{Requesters: []string{"worker"}}, &queue.Exchanged{Deliveries: []queue.Delivery{d}, Now: queue.TimeOf(w.now)})
	return d.Token
}

func (w *world) end(r *Recorder, o queue.Outcome, ran time.Duration) {
	w.pass(ran)
	r.Exchanged(&queue.Exchange{Outcomes: []queue.Outcome{o}}, &queue.Exchanged{Settled: []bool{true}, Ran: []time.Duration{ran}, Now: queue.TimeOf(w.now)})
}

// run is a whole run of 10 ms.
func (w *world) run(d queue.Delivery, o queue.Outcome) {
	o.Key, o.Token = d.Key, w.start(w.Recorder, d)
	w.end(w.Recorder, o, 10*time.Millisecond)
}

func (w *world) storeAll(r *Recorder) {
	for more, answered := true, true; more && answered; {
		more, answered = r.flush(w.t.Context(), flushKeys)
	}
}

func (w *world) page(keys ...string) queue.HistoryPage {
	page, err := w.store.ReadHistory(w.t.Context(), keys)
	if err != nil {
		w.t.Fatal(err)
	}
	return page
}

func (w *world) describe(key string, record queue.Record) ([]*pb.Run, *pb.KeyActivity) {
	w.storeAll(w.Recorder)
	return Describe(w.page(key).Entries[0], &record, queue.TimeOf(w.now))
}

func (w *world) results(key string, record queue.Record) (results []string) {
	runs, _ := w.describe(key, record)
	for _, run := range runs {
		results = append(results, strings.TrimPrefix(run.GetResult().String(), "RUN_RESULT_"))
	}
	return results
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestAQuietKeyOutlastsAMillionRunsOfAHotOne(t *testing.T) {
	w := newWorld(t)
	w.SetLimits(Limits{MaxSize: 64 << 10, RunsPerKey: 10})
	w.run(queue.Delivery{Key: "quiet"}, queue.Outcome{Result: queue.Nack, Error: "once"})
	for i := range 1_000_000 {
		w.end(w.Recorder, queue.Outcome{Key: "hot", Token: w.start(w.Recorder, queue.Delivery{Key: "hot"})}, time.Microsecond)
		if i%1000 == 0 {
			w.storeAll(w.Recorder)
		}
	}
	same(t, "the quiet key's runs", w.results("quiet", queue.Record{}), []string{"NACK"})
	runs, activity := w.describe("hot", queue.Record{})
	same(t, "the hot key's runs, latest token and count", []uint64{uint64(len(runs)), runs[0].GetToken(), activity.GetRecentRuns()}, []uint64{10, w.token, 1_000_000})
	same(t, "the skipped runs", w.page().Skipped, 0)
}

func TestEveryRunIsStoredOrCountedAsSkipped(t *testing.T) {
	w := newWorld(t)
	w.SetLimits(Limits{MaxSize: 1 << 30, RunsPerKey: 10})
	for i := range maxPendingRuns + 100 {
		w.run(queue.Delivery{Key: strconv.Itoa(i)}, queue.Outcome{})
	}
	w.storeAll(w.Recorder)
	page := w.page()
	same(t, "the keys and the skipped runs", []int{page.Keys, int(page.Skipped)}, []int{maxPendingRuns, 100})
}

func TestTwoBrokersEachStoreAHalfOfARun(t *testing.T) {
	for _, endFirst := range []bool{false, true} {
		w := newWorld(t)
		other := w.recorder(w.store)
		token := w.start(w.Recorder, queue.Delivery{Key: "a", Events: 1, Cause: queue.Cause{Writer: "helm"}})
		w.end(other, queue.Outcome{Key: "a", Token: token, Result: queue.Nack, Error: "x" + strings.Repeat("é", 1000)}, time.Second)
		if !endFirst {
			w.storeAll(w.Recorder)
		}
		w.storeAll(other)
		runs, _ := w.describe("a", queue.Record{})
		run := runs[0]
		same(t, "the run", fmt.Sprint(len(runs), run.GetCause().GetWriter(), run.GetResult(), run.GetDuration().AsDuration()), fmt.Sprint(1, "helm", pb.RunResult_RUN_RESULT_NACK, time.Second))
		if n := len(run.GetError()); n < maxErrorBytes-8 || n > maxErrorBytes {
			t.Errorf("the error has %d bytes", n)
		}
	}
}

// hooked calls a function before each write, and fails with its error.
type hooked struct {
	store.History
	before func(queue.HistoryWrite) error
}

func (h hooked) WriteHistory(ctx context.Context, w queue.HistoryWrite) ([]string, error) {
	if err := h.before(w); err != nil {
		return nil, err
	}
	return h.History.WriteHistory(ctx, w)
}

func TestTwoBrokersThatWriteAtOnceKeepBothRuns(t *testing.T) {
	w := newWorld(t)
	w.run(queue.Delivery{Key: "a"}, queue.Outcome{Result: queue.Release})
	other := w.Recorder
	w.Recorder = w.recorder(hooked{w.store, func(queue.HistoryWrite) error { w.storeAll(other); return nil }})
	w.run(queue.Delivery{Key: "a"}, queue.Outcome{Result: queue.Terminal})
	same(t, "the results", w.results("a", queue.Record{}), []string{"TERMINAL", "RELEASE"})
}

func TestRunsWaitOutAnOutageButNotAFullStore(t *testing.T) {
	w := newWorld(t)
	failure := errors.New("down")
	w.Recorder = w.recorder(hooked{w.store, func(write queue.HistoryWrite) error {
		if errors.Is(failure, queue.ErrOutOfMemory) && len(write.Updates) == 0 {
			return nil
		}
		return failure
	}})
	w.run(queue.Delivery{Key: "a"}, queue.Outcome{})
	w.storeAll(w.Recorder)
	same(t, "the problem", w.Problem(), "down")
	failure = nil
	same(t, "the results after the outage", w.results("a", queue.Record{}), []string{"ACK"})
	same(t, "the problem after it", w.Problem(), "")

	failure = queue.ErrOutOfMemory
	w.run(queue.Delivery{Key: "b"}, queue.Outcome{})
	same(t, "the results in a full store", w.results("b", queue.Record{}), nil)
	same(t, "the skipped runs", w.page().Skipped, 1)
	same(t, "the problem of a full store", w.Problem(), queue.ErrOutOfMemory.Error())
}

func TestRunsWithoutAnOutcome(t *testing.T) {
	w := newWorld(t)
	w.start(w.Recorder, queue.Delivery{Key: "a"})
	w.start(w.Recorder, queue.Delivery{Key: "a"})
	token := w.start(w.Recorder, queue.Delivery{Key: "a", Attempt: 2, AfterExpiry: true})
	same(t, "while it runs", w.results("a", queue.Record{Lease: queue.Lease{Token: token}}), []string{"RUNNING", "EXPIRED", "UNSPECIFIED"})
	same(t, "after an expiry", w.results("a", queue.Record{LastError: queue.ExpiredError + "worker"})[0], "EXPIRED")
	same(t, "once it is idle", w.results("a", queue.Record{})[0], "UNSPECIFIED")
}

func TestOneKeyTakesOnlyAPartOfTheRoom(t *testing.T) {
	w := newWorld(t)
	w.SetLimits(Limits{MaxSize: 64 << 10, RunsPerKey: 100})
	w.run(queue.Delivery{Key: "quiet"}, queue.Outcome{})
	w.storeAll(w.Recorder)
	for range 100 {
		w.run(queue.Delivery{Key: "wordy"}, queue.Outcome{Result: queue.Nack, Error: strings.Repeat("e", 1000)})
	}
	same(t, "the quiet key's runs", w.results("quiet", queue.Record{}), []string{"ACK"})
	if size := w.page().Size; size > 16<<10 {
		t.Errorf("two keys take %d bytes", size)
	}
}

func TestRunStoresUntilItStopsAndFollowsTheLimits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.now = time.Now()
		ctx, stop := context.WithCancel(t.Context())
		go w.Run(ctx)
		keysAfter := func(d time.Duration) int {
			time.Sleep(d)
			synctest.Wait()
			return w.page().Keys
		}
		startKeys := func() {
			for i := range 3 * flushKeys {
				w.start(w.Recorder, queue.Delivery{Key: strconv.Itoa(i)})
			}
		}
		startKeys()
		same(t, "the keys after one interval", keysAfter(flushInterval), flushKeys)
		same(t, "the keys after three", keysAfter(2*flushInterval), 3*flushKeys)
		w.SetLimits(Limits{RunsPerKey: 10})
		startKeys()
		same(t, "the keys once history is off", keysAfter(time.Minute), 0)
		w.SetLimits(defaults)
		startKeys()
		stop()
		same(t, "the keys after a stop", keysAfter(0), 3*flushKeys)
	})
}
