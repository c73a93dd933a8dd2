package storetest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
)

// testHints repeats each change until its hint comes: a hint can be lost, as it is
// while a subscription is still being set up.
func testHints(r *runner) {
	for i, lines := range [][]string{
		{"add k%d"},
		{"add later%d delay=1h"},
		{"apply c%d@1 source= -> accepted"},
		{"pause", "resume"},
		{"policy maxInFlight=%d"},
	} {
		wake := make(chan struct{}, 1)
		cancel := r.store.Subscribe(queueName, wake)
		// A subscriber that never listens must hold nobody up.
		cancelDeaf := r.store.Subscribe(queueName, make(chan struct{}))
		// The first hint may be one of an earlier change, or of subscribing.
		for n, hints := 0, 0; hints < 3; n++ {
			if n == 200 {
				r.fail("%d hints after %d changes", hints, n)
			}
			if _, err := r.q.Purge(r.t.Context()); err != nil {
				r.fail("%v", err)
			}
			for _, line := range lines {
				r.do(strings.ReplaceAll(line, "%d", strconv.Itoa(1000*i+n+1)))
			}
			select {
			case <-wake:
				hints++
			case <-time.After(100 * time.Millisecond):
			}
		}
		cancel()
		cancelDeaf()
	}
}

func testJitter(r *runner) {
	r.do("policy initialDelay=100s maxDelay=100s jitterPercent=10 requeueJitterPercent=50")
	for _, c := range []struct {
		outcome string
		most    time.Duration
	}{
		{"nack k{001..100}", 110 * time.Second},
		{"nack k{001..100}", 110 * time.Second}, // now at maxDelay
		{"ack k{001..100} after=100s", 150 * time.Second},
	} {
		r.do("add k{001..100}")
		r.do("take -> k{001..100}")
		r.do(c.outcome)
		page, err := r.q.List(r.t.Context(), queue.Waiting, queue.Cursor{}, queue.BatchSize)
		if err != nil || len(page.Entries) != 100 {
			r.fail("%d keys wait, error %v", len(page.Entries), err)
		}
		var quarters [4]int
		for _, e := range page.Entries {
			wait := e.Record.Upcoming().At.Sub(page.Now)
			if wait < 100*time.Second || wait > c.most {
				r.fail("%s waits %v", e.Key, wait)
			}
			quarters[min(3, 4*(wait-100*time.Second)/(c.most-100*time.Second))]++
		}
		if slices.Min(quarters[:]) < 10 {
			r.fail("keys in each quarter of the range: %v", quarters)
		}
	}
}

func testRacingBrokers(r *runner) {
	r.do("add k{001..400}")
	var (
		brokers sync.WaitGroup
		mu      sync.Mutex
		holders = map[string]string{}
	)
	for i := range 4 {
		q, name := r.store.Queue(queueName), fmt.Sprint("worker", i)
		brokers.Go(func() {
			for {
				x, err := q.Exchange(r.t.Context(), queue.Exchange{Requesters: slices.Repeat([]string{name}, 7)})
				if err != nil {
					r.t.Error(err)
				}
				if len(x.Deliveries) == 0 {
					return
				}
				mu.Lock()
				for _, d := range x.Deliveries {
					if other, held := holders[d.Key]; held {
						r.t.Errorf("%s went to %s and to %s", d.Key, other, name)
					}
					holders[d.Key] = name
				}
				mu.Unlock()
			}
		})
	}
	brokers.Wait()
	r.do("stats -> leased=400 leases=400")
	for _, key := range parsePhrase("k{001..400}").words {
		r.do(fmt.Sprintf("get %s -> leased holder=%s", key, holders[key]))
	}
}
