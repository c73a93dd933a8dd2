package redisstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/redistest"
)

// BenchmarkCycle enqueues, leases and acks a batch of keys. As in a busy broker,
// the acks travel with the next batch's leases. Each variant is to be compared with "default".
func BenchmarkCycle(b *testing.B) {
	url := redistest.Start(b).URL
	for _, size := range []int{1, 16, queue.BatchSize} {
		for _, variant := range []struct {
			name   string
			adjust func(*testing.B, *handle)
		}{
			{"default", func(*testing.B, *handle) {}},
			{"tailed", listenToTail},
			{"no shortcuts", func(_ *testing.B, q *handle) { q.store.scripts = loadScripts(map[string]string{"plain": noShortcuts}) }},
			{"fair", withPolicy(func(p *queue.Policy) { p.Fairness = queue.FairByNamespace })},
			{"groups", withPolicy(func(p *queue.Policy) { p.Groups = queue.GroupPolicy{By: queue.ByNamespace, MaxInFlight: 1000} })},
		} {
			b.Run(fmt.Sprintf("batch=%d/%s", size, variant.name), func(b *testing.B) {
				q := configured(b, open(b, url, rand.Text()))
				variant.adjust(b, q)
				cycle(b, q, size)
			})
		}
	}
}

// noShortcuts stands in for lua/plain.lua, and leaves every key to the state machine.
const noShortcuts = `local function none() return 0 end
return {add = none, start = none, add_and_start = none, ack = none}`

func withPolicy(change func(*queue.Policy)) func(*testing.B, *handle) {
	return func(b *testing.B, q *handle) {
		spec := queue.Spec{InForce: queue.InForce{Manifest: []byte("changed")}, Policy: queue.DefaultPolicy(), NeedsFormat2: true}
		change(&spec.Policy)
		_, err := q.Configure(b.Context(), spec)
		check(b, err)
	}
}

func listenToTail(b *testing.B, q *handle) {
	var listener sync.WaitGroup
	b.Cleanup(listener.Wait)
	waiting, answer := context.WithCancelCause(b.Context())
	listener.Go(func() { answer(q.Tail(b.Context(), func([]queue.Activity, uint64) { answer(nil) })) })
	if <-waiting.Done(); !errors.Is(context.Cause(waiting), context.Canceled) {
		b.Fatal(context.Cause(waiting))
	}
}

func cycle(b *testing.B, q *handle, size int) {
	var batches [2][]queue.Event
	for i := range 2 * size {
		batches[i%2] = append(batches[i%2], queue.Event{Key: fmt.Sprintf("namespace-%d/object", i)})
	}
	request := queue.Exchange{Requesters: slices.Repeat([]string{"worker"}, size)}
	before := serverCPU(b, q.store)
	for i := 0; b.Loop(); i++ {
		check(b, q.Enqueue(b.Context(), batches[i%2], nil))
		x, err := q.Exchange(b.Context(), request)
		if err != nil || len(x.Deliveries) != size {
			b.Fatalf("leased %d of %d keys, error %v", len(x.Deliveries), size, err)
		}
		request.Outcomes = request.Outcomes[:0]
		for _, d := range x.Deliveries {
			request.Outcomes = append(request.Outcomes, queue.Outcome{Key: d.Key, Token: d.Token})
		}
	}
	b.ReportMetric(float64(b.N*size)/b.Elapsed().Seconds(), "keys/s")
	b.ReportMetric(1e6*(serverCPU(b, q.store)-before)/float64(b.N*size), "redis-µs/key")
}

// serverCPU returns the seconds of CPU that Redis has used.
func serverCPU(tb testing.TB, s *Store) (seconds float64) {
	info := redis.NewInfoCmd(tb.Context(), "info", "cpu")
	check(tb, s.client.Process(tb.Context(), info))
	for _, field := range []string{"used_cpu_user", "used_cpu_sys"} {
		n, err := strconv.ParseFloat(info.Item("CPU", field), 64)
		check(tb, err)
		seconds += n
	}
	return seconds
}
