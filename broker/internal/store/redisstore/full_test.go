package redisstore

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/redistest"
)

func usedMemory(t *testing.T, s *Store) int {
	info := redis.NewInfoCmd(t.Context(), "info", "memory")
	check(t, s.client.Process(t.Context(), info))
	n, err := strconv.Atoi(info.Item("Memory", "used_memory"))
	check(t, err)
	return n
}

func TestErrorTextGivesWayAtMaxmemory(t *testing.T) {
	t.Parallel()
	const keys, room = 4000, 2 << 20
	ctx := t.Context()
	s, log := openWith(t, Options{URL: redistest.Start(t).URL})
	q := configured(t, s)
	events := make([]queue.Event, keys)
	for i := range events {
		events[i].Key = fmt.Sprint("key-", i)
	}
	check(t, q.Enqueue(ctx, events, nil))
	limit := usedMemory(t, s) + room
	check(t, s.client.ConfigSet(ctx, "maxmemory", strconv.Itoa(limit)).Err())

	x := queue.Exchange{Requesters: slices.Repeat([]string{"worker"}, 64)}
	for failed := 0; failed < keys; {
		answer := exchange(t, q, x)
		failed, x.Outcomes = failed+len(x.Outcomes), nil
		for _, d := range answer.Deliveries {
			x.Outcomes = append(x.Outcomes, queue.Outcome{Key: d.Key, Token: d.Token, Result: queue.Nack, After: time.Hour, Error: strings.Repeat("e", 2000)})
		}
	}
	// All the errors would take four times the room.
	if over := usedMemory(t, s) - limit; over > room/2 {
		t.Errorf("Redis is %d bytes over its maxmemory", over)
	}
	same(t, "the warnings", log.count("errors of runs are not kept"), 1)

	eventually(t, "the stored errors to be cut", func() bool {
		found, err := q.Maintain(ctx)
		check(t, err)
		return !found.Reindexing
	})
	for _, key := range []string{events[0].Key, events[keys-1].Key} {
		r, _, err := q.Get(ctx, key)
		check(t, err)
		same(t, "the failures and error of "+key, fmt.Sprint(r.Failures, " ", r.LastError), "1 "+errorNotKept)
	}
	add(t, q, "there is room again")
}

func TestAReplayThatFindsRedisFullGetsItsLeases(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	q := configured(t, open(t, server.URL, DefaultPrefix))
	add(t, q, "a")
	nack := queue.Outcome{Key: "a", Token: take(t, q, "a").Token, Result: queue.Nack, Error: errorNotKept + ", and more"}
	add(t, q, "b")
	l, x := q.takeCallSlot(), queue.Exchange{Events: []queue.Event{{Key: "c"}}, Outcomes: []queue.Outcome{nack}, Requesters: []string{"worker"}}
	first, err := q.exchangeOn(t.Context(), l, x)
	check(t, err)

	server.Do("config", "set", "maxmemory", 1)
	l.serial--
	again, err := q.exchangeOn(t.Context(), l, x)
	check(t, err)
	got, want := again.exchanged(0), first.exchanged(0)
	same(t, "the leases", got.Deliveries, want.Deliveries)
	same(t, "whether it took the events", got.TookEvents, true)
}

func TestAFullServerLeavesOutOnlyTheEventsOfAnExchange(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	q := configured(t, open(t, server.URL, DefaultPrefix))
	add(t, q, "a")
	server.Do("config", "set", "maxmemory", 1)
	x := exchange(t, q, queue.Exchange{Events: []queue.Event{{Key: "b"}}, Requesters: []string{"worker", "worker"}})
	if x.TookEvents || len(x.Deliveries) != 1 || x.Deliveries[0].Key != "a" {
		t.Errorf("got %+v", x)
	}
}
