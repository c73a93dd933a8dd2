package node

import (
	"errors"
	"net/http"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	// shortLease is soon over, and yet outlasts the stalls of a busy machine.
	shortLease = "leaseTTL: 3s"
	longLease  = "leaseTTL: 10m"
)

func startQueue(t *testing.T, spec ...string) (*rig.Rig, *rig.Queue, *rig.Broker) {
	t.Helper()
	r := rig.New(t)
	b := r.StartBroker(rig.Manifest("q", spec...))
	return r, r.Queue("q", b), b
}

func TestOutcomes(t *testing.T) {
	t.Parallel()
	_, q, b := startQueue(t, longLease, "retry: {initialDelay: 1h, maxDelay: 1h, jitterPercent: 0}")
	w := startWorker(t, b.Addr, "--concurrency=1")

	const key = `größe/"$(a)"`
	q.Enqueue(key)
	first := w.next(key)
	lease := q.Key(key).GetLease()
	rig.Equal(t, "token", first.Token, lease.GetToken())
	rig.Equal(t, "holder", lease.GetHolder(), "node")
	first.answer(http.StatusServiceUnavailable)

	info := q.WaitFailures(key, 1)
	rig.Equal(t, "error", info.GetLastError(), "the webhook answered 503")
	rig.Equal(t, "wait reason", info.GetWaitReason(), pb.WaitReason_WAIT_REASON_BACKOFF)
	if due := info.GetDueTime().AsTime(); due.Before(lease.GetStartTime().AsTime().Add(time.Hour)) {
		t.Errorf("the retry is due at %v, want an hour after the lease %v", due, lease)
	}

	q.Enqueue(key)
	second := w.next(key)
	rig.Equal(t, "attempts", []int{first.Attempt, second.Attempt}, []int{1, 2})
	second.answer(http.StatusNoContent)
	rig.Equal(t, "totals", q.WaitEmpty().GetTotals(), &pb.Totals{Events: 2, Leases: 2, Acks: 1, Nacks: 1})
}

func TestARunOutlastsItsFirstLease(t *testing.T) {
	t.Parallel()
	_, q, b := startQueue(t, shortLease)
	w := startWorker(t, b.Addr, "--concurrency=1")
	q.Enqueue("long", "next")
	long := w.next("long")

	q.WaitKey("long", "renewed after its first term", func(info *pb.KeyInfo) bool {
		lease := info.GetLease()
		return lease.GetExpireTime().AsTime().Sub(lease.GetStartTime().AsTime()) > 6*time.Second
	})
	rig.Equal(t, "keys while the one handler is busy", rig.CountsOf(q.Info()), rig.Counts{Ready: 1, Leased: 1})
	long.answer(http.StatusOK)
	w.next("next").answer(http.StatusOK)
	rig.Equal(t, "totals", q.WaitEmpty().GetTotals(), &pb.Totals{Events: 2, Leases: 2, Acks: 2})
}

func TestARunThatCannotRenewIsAborted(t *testing.T) {
	t.Parallel()
	r, q, b := startQueue(t, shortLease)
	link := r.Proxy(b.Addr)
	w := startWorker(t, link.Addr)
	q.Enqueue("a")
	first := w.next("a")

	link.BlackHole()
	receive(t, "the abort", first.aborted)
	w.waitLog(`"aborted":"the lease on the key is lost"`)
	w.waitLog("the broker does not answer")
	q.WaitFailures("a", 1)

	link.Heal()
	second := w.next("a")
	rig.Equal(t, "attempt", second.Attempt, 2)
	second.answer(http.StatusOK)
	rig.Equal(t, "acks", q.WaitEmpty().GetTotals().GetAcks(), 1)
}

func TestRunsOutliveTheirBroker(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*rig.Broker){
		"SIGTERM": (*rig.Broker).Stop,
		"SIGKILL": func(b *rig.Broker) { b.Kill() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			_, q, b := startQueue(t, longLease)
			w := startWorker(t, b.Addr)
			q.Enqueue("short")
			short := w.next("short")
			q.Enqueue("long")
			long := w.next("long")

			end(b)
			short.answer(http.StatusOK)
			w.waitEnd(short)
			b.Start()
			q.WaitCounts(rig.Counts{Leased: 1})
			q.Enqueue("later")
			w.next("later").answer(http.StatusOK)
			long.answer(http.StatusOK)
			rig.Equal(t, "totals", q.WaitEmpty().GetTotals(), &pb.Totals{Events: 3, Leases: 3, Acks: 3})
		})
	}
}

func TestALostOutcomeIsSentAgain(t *testing.T) {
	t.Parallel()
	r, q, b := startQueue(t, longLease)
	link := r.Proxy(b.Addr)
	w := startWorker(t, link.Addr)
	q.Enqueue("a")
	a := w.next("a")

	link.BlackHole()
	a.answer(http.StatusOK)
	w.waitEnd(a)
	link.Cut()
	link.Heal()
	rig.Equal(t, "totals", q.WaitEmpty().GetTotals(), &pb.Totals{Events: 1, Leases: 1, Acks: 1})
}

func TestSIGTERMLetsARunFinish(t *testing.T) {
	t.Parallel()
	_, q, b := startQueue(t, longLease)
	w := startWorker(t, b.Addr, "--grace=3600")
	q.Enqueue("a")
	a := w.next("a")

	rig.Must(t, w.Signal(syscall.SIGTERM))
	w.waitLog("stopping")
	q.Enqueue("late")
	a.answer(http.StatusOK)
	rig.Must(t, w.Wait(rig.Context(t)))

	info := q.Info()
	rig.Equal(t, "keys", rig.CountsOf(info), rig.Counts{Ready: 1})
	rig.Equal(t, "acks", info.GetTotals().GetAcks(), 1)
	rig.Equal(t, "runs after the signal", len(w.runs), 0)
}

func TestSIGTERMGivesBackARunThatOutlastsTheGrace(t *testing.T) {
	t.Parallel()
	_, q, b := startQueue(t, longLease)
	w := startWorker(t, b.Addr, "--grace=0")
	q.Enqueue("a")
	a := w.next("a")

	rig.Must(t, w.Stop(rig.Context(t)))
	receive(t, "the abort", a.aborted)
	rig.Equal(t, "totals", q.Info().GetTotals(), &pb.Totals{Events: 1, Leases: 1, Releases: 1})
}

func TestSIGTERMDoesNotWaitForEverForABroker(t *testing.T) {
	t.Parallel()
	_, q, b := startQueue(t, longLease)
	w := startWorker(t, b.Addr, "--grace=0")
	q.Enqueue("a")
	w.next("a")

	b.Kill()
	rig.Must(t, w.Stop(rig.Context(t)))
	w.waitLog("no broker confirmed the last outcomes")
}

func TestBadInputEndsTheWorker(t *testing.T) {
	t.Parallel()
	_, _, b := startQueue(t)
	for flag, want := range map[string]string{
		"--name=a\tb":                     "refused the worker: INVALID_ARGUMENT: hello",
		"--concurrency=0":                 "--concurrency must be a whole number from 1 to 10000",
		"--url=http://u:secret@" + b.Addr: "without a user or password",
	} {
		w := startWorker(t, b.Addr, flag)
		if exit, ok := errors.AsType[*exec.ExitError](w.Wait(rig.Context(t))); !ok || exit.ExitCode() != 1 {
			t.Errorf("with %q the worker ended with %v, want the status 1", flag, exit)
		}
		w.waitLog(want)
		rig.Equal(t, "the log has the password", w.Log.Contains("secret"), false)
	}
}

func TestInterruptions(t *testing.T) {
	t.Parallel()
	_, q, b := startQueue(t, longLease, "retry: {initialDelay: 1h, maxDelay: 1h}")
	w := startWorker(t, b.Addr)
	q.Enqueue("a")
	first := w.next("a")

	q.EnqueueEvents(client.Event{Key: "a", Interrupt: true})
	receive(t, "the abort of the superseded run", first.aborted)
	w.waitLog(`"aborted":"a newer event superseded the run"`)
	second := w.next("a")
	rig.Equal(t, "attempt", second.Attempt, 1)

	_, err := q.Operator.CancelRuns(rig.Context(t), &pb.CancelRunsRequest{Queue: q.Name, Keys: []string{"a"}})
	rig.Must(t, err)
	receive(t, "the abort of the cancelled run", second.aborted)
	rig.Equal(t, "error", q.WaitFailures("a", 1).GetLastError(), "someone cancelled the run")
	rig.Equal(t, "totals", q.Info().GetTotals(), &pb.Totals{Events: 2, Leases: 2, Releases: 1, Nacks: 1})
}
