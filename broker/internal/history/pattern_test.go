package history

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// changedBy is the delivery for the change that gave version n, which came a while before.
func changedBy(writer string, n int, waited time.Duration) queue.Delivery {
	return queue.Delivery{Key: "shop/web", Events: 1, Waited: waited, Cause: queue.Cause{
		Event: queue.ByUpdate, Watch: "for", Object: "shop/web", Version: strconv.Itoa(n), Writer: writer, Paths: "status.seen",
	}}
}

func ownWrite(w *world, n int) {
	w.run(changedBy("operator", n, 0), queue.Outcome{Wrote: strconv.Itoa(n + 1)})
}

func overwrite(w *world, n int) {
	w.pass(time.Second)
	pair := []string{"hpa", "argo"}
	d := changedBy(pair[n%2], n, 0)
	d.Cause.Overwritten = pair[1-n%2]
	w.run(d, queue.Outcome{})
}

func TestPatterns(t *testing.T) {
	for name, c := range map[string]struct {
		runs int
		run  func(w *world, n int)
		want string
	}{
		"own writes": {7, ownWrite, `OWN_WRITES loop: Its own writes wake it: each run changes status.seen of shop/web, as "operator".`},
		"a few own writes, as a new object needs": {6, ownWrite, `BUSY: Changes wake it. The latest was to status.seen of shop/web. They were made by "operator".`},
		"own writes that are not reported": {7, func(w *world, n int) {
			w.run(changedBy("operator", n, time.Millisecond), queue.Outcome{})
		}, `LIKELY_OWN_WRITES loop: Its own writes probably wake it: during each run, status.seen of shop/web is changed by "operator".`},
		"another's steady writes": {20, func(w *world, n int) {
			w.pass(100 * time.Millisecond)
			w.run(changedBy("kubelet", n, 0), queue.Outcome{})
		}, `BUSY: Changes wake it. The latest was to status.seen of shop/web. They were made by "kubelet".`},
		"another's writes during runs that report their own": {20, func(w *world, n int) {
			w.run(changedBy("", n, 0), queue.Outcome{Wrote: "1000"})
		}, `BUSY: Changes wake it. The latest was to status.seen of shop/web. Their writer is unknown.`},
		"a flood of another's writes": {20, func(w *world, n int) {
			d := changedBy("kubelet", n, 9*time.Millisecond)
			d.Events = 5
			w.run(d, queue.Outcome{})
		}, `BUSY: Changes wake it. The latest was to status.seen of shop/web. They were made by "kubelet".`},
		"another's writes, two during each run": {20, func(w *world, n int) {
			d := changedBy("kubelet", n, 0)
			d.Events = 2
			w.run(d, queue.Outcome{})
		}, `BUSY: Changes wake it. The latest was to status.seen of shop/web. They were made by "kubelet".`},
		"a person who is overruled each hour": {10, func(w *world, n int) {
			w.pass(time.Hour)
			overwrite(w, n)
		}, `BUSY: Changes wake it. The latest was to status.seen of shop/web. They were made by "argo" and "hpa".`},
		"two writers that have stopped, and a timer": {6, func(w *world, n int) {
			if n < 4 {
				overwrite(w, n)
				return
			}
			w.pass(5 * time.Minute)
			w.run(queue.Delivery{Key: "shop/web"}, queue.Outcome{})
		}, `TWO_WRITERS: Two writers undo each other: "argo" and "hpa" keep changing status.seen of shop/web. That has stopped.`},
		"two writers that undo each other": {4, overwrite, `TWO_WRITERS loop: Two writers undo each other: "argo" and "hpa" keep changing status.seen of shop/web.`},
		"two writers of different fields": {20, func(w *world, n int) {
			w.run(changedBy([]string{"hpa", "argo"}[n%2], n, 0), queue.Outcome{})
		}, `BUSY: Changes wake it. The latest was to status.seen of shop/web. They were made by "argo" and "hpa".`},
		"a steady requeue": {20, func(w *world, _ int) {
			w.pass(990 * time.Millisecond)
			w.run(queue.Delivery{Key: "shop/web"}, queue.Outcome{After: 990 * time.Millisecond})
		}, "TIMER: It requeues itself, about every 1s."},
		"retries": {5, func(w *world, n int) {
			w.run(queue.Delivery{Key: "shop/web", Attempt: n + 2}, queue.Outcome{Result: queue.Nack})
		}, "FAILING: It fails, and is retried."},
		"two runs": {2, ownWrite, "UNSPECIFIED: "},
	} {
		for _, storesEach := range []bool{false, true} {
			w := newWorld(t)
			for n := range c.runs {
				if c.run(w, n); storesEach {
					w.storeAll(w.Recorder)
				}
			}
			_, activity := w.describe("shop/web", queue.Record{})
			same(t, name, summary(activity), c.want)
			same(t, name+": whether the store counts a loop", w.page().Looping == 1, activity.GetLooping())
		}
	}
}

func summary(a *pb.KeyActivity) string {
	text := strings.TrimPrefix(a.GetPattern().String(), "RUN_PATTERN_")
	if a.GetLooping() {
		text += " loop"
	}
	return text + ": " + a.GetMessage()
}

func TestLoopsComeFirstUntilTheyStop(t *testing.T) {
	w := newWorld(t)
	for n := range 30 {
		w.run(queue.Delivery{Key: "timer"}, queue.Outcome{})
		if n < 10 {
			ownWrite(w, n)
		}
	}
	w.storeAll(w.Recorder)
	busiestAfter := func(d time.Duration) (lines []string) {
		w.pass(d)
		page, err := w.store.BusiestHistory(t.Context(), 5)
		if err != nil {
			t.Fatal(err)
		}
		for _, a := range Busiest(&page, 5) {
			lines = append(lines, a.GetKey()+" "+strconv.Itoa(int(a.GetRecentRuns()))+" "+strconv.FormatBool(a.GetLooping()))
		}
		return lines
	}
	same(t, "during the loop", busiestAfter(0), []string{"shop/web 10 true", "timer 30 false"})
	same(t, "after it", busiestAfter(quietAfterLoop), []string{"timer 30 false", "shop/web 10 false"})
	same(t, "much later", busiestAfter(recentMinutes*time.Minute), nil)
}
