package redisstore

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/redistest"
	"github.com/reconq/reconq/broker/internal/store"
)

func TestQueuesSpreadOverShards(t *testing.T) {
	t.Parallel()
	const queues = 12
	c := redistest.Default.StartCluster(t)
	url := restrict(t, c.URL, documented(t, clusterACL), c.Nodes...)
	s, other := open(t, url, ""), open(t, url, "")
	for i := range queues {
		q := configuredAs(t, s, fmt.Sprint("queue-", i))
		add(t, q, "a")
		awaitHint(t, q, other)
	}
	for _, node := range c.Nodes {
		if node.Do("keys", "*:records") == "[]" {
			t.Errorf("%s holds no queue", node.Addr)
		}
	}
	if names, err := other.Names(t.Context()); err != nil || len(names) != queues {
		t.Errorf("the queues are %v, %v", names, err)
	}
}

// load enqueues new keys, and leases and acks them, until it is told to drain.
type load struct {
	draining        atomic.Bool
	enqueued, acked atomic.Int64
	leased          sync.Map
}

func (l *load) produce(ctx context.Context, q store.Queue) error {
	// Two keys come for each that is leased, so that there is a backlog to move.
	for !l.draining.Load() {
		events := []queue.Event{{Key: fmt.Sprint(l.enqueued.Add(1))}, {Key: fmt.Sprint(l.enqueued.Add(1))}}
		if err := q.Enqueue(ctx, events, nil); err != nil {
			return err
		}
	}
	return nil
}

func (l *load) consume(ctx context.Context, q store.Queue) error {
	for x := (queue.Exchange{Requesters: []string{"worker"}}); ; {
		got, err := q.Exchange(ctx, x)
		if err != nil {
			return err
		}
		for i, settled := range got.Settled {
			if !settled {
				return fmt.Errorf("the lease of %s was lost", x.Outcomes[i].Key)
			}
			l.acked.Add(1)
		}
		x.Outcomes = nil
		for _, d := range got.Deliveries {
			if _, twice := l.leased.LoadOrStore(d.Key, true); twice {
				return fmt.Errorf("%s was leased twice", d.Key)
			}
			x.Outcomes = append(x.Outcomes, queue.Outcome{Key: d.Key, Token: d.Token})
		}
		if len(x.Outcomes) == 0 && l.draining.Load() {
			return nil
		}
	}
}

func TestSlotMovesUnderLoad(t *testing.T) {
	t.Parallel()
	for _, flavor := range redistest.Flavors() {
		t.Run(string(flavor), func(t *testing.T) {
			t.Parallel()
			testSlotMoves(t, flavor.StartCluster(t))
		})
	}
}

// The slot goes round all three shards, a key at a time. No call may fail.
func testSlotMoves(t *testing.T, c *redistest.Cluster) {
	url := restrict(t, c.URL, documented(t, clusterACL), c.Nodes...) + "?read_timeout=1m"
	first, second := configured(t, open(t, url, "")), configured(t, open(t, url, ""))
	var l load
	group, ctx := errgroup.WithContext(t.Context())
	for _, q := range []*handle{first, second} {
		group.Go(func() error { return l.produce(ctx, q) })
		group.Go(func() error { return l.consume(ctx, q) })
	}
	awaitProgress := func() {
		goal := l.acked.Load() + 30
		eventually(t, "acks", func() bool { return l.acked.Load() >= goal || ctx.Err() != nil })
		check(t, context.Cause(ctx))
	}

	slot, home := c.Home(first.keys[0])
	for i := range c.Nodes {
		awaitProgress()
		from, to, third := c.Nodes[(home+i)%3], c.Nodes[(home+i+1)%3], c.Nodes[(home+i+2)%3]
		id := to.Do("cluster", "myid")
		from.Do("config", "resetstat")
		to.Do("cluster", "setslot", slot, "importing", from.Do("cluster", "myid"))
		from.Do("cluster", "setslot", slot, "migrating", id)
		from.Await("errorstat_TRYAGAIN", "info", "errorstats")
		for {
			keys, err := from.Client().ClusterGetKeysInSlot(ctx, slot, 1).Result()
			if check(t, err); len(keys) == 0 {
				break
			}
			from.Do("migrate", "127.0.0.1", to.Port, keys[0], 0, 60000)
		}
		from.Await("errorstat_ASK", "info", "errorstats")
		for _, node := range []*redistest.Server{to, from, third} {
			node.Do("cluster", "setslot", slot, "node", id)
		}
		// The next move must outrank this one everywhere.
		for _, node := range []*redistest.Server{from, third} {
			node.Await("cluster_current_epoch:"+to.Epoch()+"\r", "cluster", "info")
		}
	}
	awaitProgress()
	l.draining.Store(true)
	check(t, group.Wait())
	check(t, l.consume(t.Context(), first))

	stats, err := first.Stats(t.Context())
	check(t, err)
	n := l.enqueued.Load()
	if want := (queue.Totals{Events: n, Leases: n, Acks: n}); stats.Totals != want || stats.Records != 0 || l.acked.Load() != n {
		t.Errorf("%d keys were enqueued and %d acked; the queue has %+v", n, l.acked.Load(), stats)
	}
}
