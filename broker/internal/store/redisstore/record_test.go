package redisstore

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/redistest"
	"github.com/reconq/reconq/broker/internal/store/storetest"
)

var oddTexts = []string{
	"{other}", "}{", `"'\`, "]] error('x') --", "%s%d%q%", "*?[a-z]", " ", "(1", "-inf", "0", "1e3", "nil", "FULL 1", "名前/🙂", "/",
	strings.Repeat("k", queue.MaxKeyBytes), strings.Repeat("é", queue.MaxKeyBytes/2),
}

// Lua writes every part of a record, at the ends of its range and with text that
// looks like syntax, and Go must read what its own state machine holds.
func TestRecordRoundTrip(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), subjects(redistest.Start(t).URL)(t)
	s.SetTime("q", storetest.Epoch)
	now, q := queue.TimeOf(storetest.Epoch), s.Queue("q")
	p := queue.DefaultPolicy()
	p.Fairness, p.LeaseTTL, p.ParkedTTL = queue.FairByNamespace, queue.MaxDuration, queue.MaxDuration
	_, err := q.Configure(ctx, queue.Spec{Policy: p})
	check(t, err)

	for _, key := range oddTexts {
		var want queue.Record
		compare := func(after string) {
			t.Helper()
			want.Advance(&p, now)
			got, _, err := q.Get(ctx, key)
			check(t, err)
			if diff := cmp.Diff(want, got); diff != "" {
				t.Fatalf("%.20q after %s (-want +got):\n%s", key, after, diff)
			}
		}
		event := func(e queue.Event) {
			t.Helper()
			e.Key = key
			want.Accept(now, &e)
			check(t, q.Enqueue(ctx, []queue.Event{e}, nil))
			compare("an event")
		}
		lease := func() {
			t.Helper()
			holder := key[:min(len(key), queue.MaxHolderBytes)]
			x, err := q.Exchange(ctx, queue.Exchange{Requesters: []string{holder}})
			if err != nil || len(x.Deliveries) != 1 || x.Deliveries[0].Key != key {
				t.Fatalf("%.20q: leased %v, %v", key, x.Deliveries, err)
			}
			want.Start(&p, now, x.Deliveries[0].Token, holder)
			compare("a lease")
		}
		settle := func(o queue.Outcome) {
			t.Helper()
			o.Key, o.Token, o.Error = key, want.Lease.Token, queue.CleanError(strings.Repeat(key+"\x00\r\n", queue.MaxErrorBytes))
			want.Settle(&p, now, &o)
			_, err := q.Exchange(ctx, queue.Exchange{Outcomes: []queue.Outcome{o}})
			check(t, err)
			compare("an outcome")
		}

		event(queue.Event{Delay: queue.MaxDuration, Priority: queue.MinPriority, Backoff: queue.Wait, Cause: queue.Cause{Event: queue.ByList}})
		event(queue.Event{Delay: queue.MaxDuration, Cause: queue.Cause{Trace: "alone"}})
		event(queue.Event{Cause: queue.Cause{Writer: "kubectl"}})
		event(queue.Event{Cause: queue.Cause{Object: key, Trace: "t", Writer: "a", Overwritten: "b", Paths: "spec.x\nstatus"}})
		event(queue.Event{Priority: queue.MinPriority, Cause: queue.Cause{Watch: key, Object: key, Version: key, Trace: "\x00\xff"}})
		lease()
		settle(queue.Outcome{Result: queue.Terminal, Unversioned: true})
		event(queue.Event{Priority: queue.MaxPriority, Cause: queue.Cause{Event: queue.ByDelete, Object: "other"}})
		lease()
		event(queue.Event{Quiet: time.Microsecond, Max: queue.MaxDuration, Backoff: queue.Reset})
		settle(queue.Outcome{Result: queue.Nack, After: queue.MaxDuration, Priority: new(queue.MinPriority)})
	}

	// All now wait until the same time, so each key serves as a cursor.
	var listed []string
	for after := (queue.Cursor{}); len(listed) <= len(oddTexts); {
		page, err := q.List(ctx, queue.Waiting, after, 1)
		check(t, err)
		if len(page.Entries) == 0 {
			break
		}
		after = page.Entries[0].Cursor
		listed = append(listed, page.Entries[0].Key)
	}
	if diff := cmp.Diff(slices.Sorted(slices.Values(oddTexts)), listed); diff != "" {
		t.Errorf("listing (-want +got):\n%s", diff)
	}
}

func TestRecordThatIsCutShortIsAnError(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), open(t, redistest.Start(t).URL, "")
	q := configured(t, s)
	add(t, q, "a")
	take(t, q, "a")
	packed, err := s.client.HGet(ctx, q.keys[1], "a").Result()
	check(t, err)
	for size := 1; size < len(packed); size++ {
		check(t, s.client.HSet(ctx, q.keys[1], "a", packed[:size]).Err())
		if _, _, err := q.Get(ctx, "a"); !errors.Is(err, errTruncated) {
			t.Errorf("%d of %d bytes: got error %v", size, len(packed), err)
		}
	}
}
