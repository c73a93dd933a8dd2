package queue_test

import (
	"cmp"
	"testing"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
)

// The life of a key is pinned by the scripts of package storetest. These are the
// rules that take more steps than a script can.

func TestBackoffDoesNotOverflow(t *testing.T) {
	p := queue.DefaultPolicy()
	p.JitterPercent = 0
	var r queue.Record
	now, want := queue.Time(1), 5*time.Millisecond
	r.Accept(now, &queue.Event{})
	for token := uint64(1); token <= 2000; token++ {
		if r.Advance(&p, now); r.State() != queue.Ready {
			t.Fatalf("before attempt %d the key is %v", token, r.State())
		}
		r.Start(&p, now, token, "worker")
		r.Settle(&p, now, &queue.Outcome{Token: token, Result: queue.Nack})
		if got := r.WakeAt().Sub(now); got != want {
			t.Fatalf("after %d failures the key waits %v, want %v", token, got, want)
		}
		now, want = r.WakeAt(), min(2*want, 1000*time.Second)
	}
}

func TestBucketKeepsToItsRate(t *testing.T) {
	for _, rate := range []queue.Rate{
		{Limit: 1, Period: time.Minute, Burst: 1},
		{Limit: 3, Period: time.Second, Burst: 5},
		{Limit: 7000, Period: time.Second, Burst: 1},
	} {
		var b queue.Bucket
		const start, periods = queue.Time(1), 10
		leases := 0
		for now := start; now <= start.Add(periods*rate.Period); now = b.RefillAt(rate, now) {
			n := b.Allows(rate, now)
			if n == 0 || (leases > 0 && b.Allows(rate, now-1) > 0) {
				t.Fatalf("%+v: RefillAt is not the first time that a lease is allowed", rate)
			}
			b.Spend(rate, now, n)
			leases += n
		}
		if most := rate.Burst + periods*rate.Limit; leases > most || leases < most*99/100 {
			t.Errorf("%+v allowed %d leases, want close to %d and no more", rate, leases, most)
		}
	}
}

func TestCompareVersions(t *testing.T) {
	rising := []string{"", "1", "9", "10", "18446744073709551616", "18446744073709551617", "100000000000000000000"}
	for i, a := range rising {
		for j, b := range rising {
			if got := queue.CompareVersions(a, b); got != cmp.Compare(i, j) {
				t.Errorf("CompareVersions(%q, %q) = %d", a, b, got)
			}
		}
	}
}
