package redisstore

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/reconq/reconq/broker/internal/queue"
)

const (
	// defaultTailTerm is how long scripts go on publishing after a listener has asked,
	// which it does every tailRenewal.
	defaultTailTerm = 5 * time.Second
	tailRenewal     = time.Second
)

// tail follows one queue's channel, over any number of connections.
type tail struct {
	queue    *handle
	listener queue.Listener
	db       int
	channel  string

	// created and count are those of the last message, once listening is set.
	listening      bool
	created, count int64
}

// Tail implements store.Queue.
func (q *handle) Tail(ctx context.Context, listener queue.Listener) error {
	t := &tail{queue: q, listener: listener}
	if client, ok := q.store.client.(*redis.Client); ok {
		t.db = client.Options().DB
	}
	t.channel = q.base + "tail:" + strconv.Itoa(t.db)
	for {
		err := t.follow(ctx)
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case redis.HasErrorPrefix(err, "NOPERM"), redis.HasErrorPrefix(err, "NOCHANNEL"):
			return fmt.Errorf("%w: its Redis user must be allowed to publish and subscribe to the channel %s (%w)", queue.ErrForbidden, t.channel, err)
		case !t.listening, errors.Is(err, queue.ErrNoQueue), errors.Is(err, queue.ErrNewerFormat), errors.Is(err, redis.ErrClosed):
			return err
		case !sleep(ctx, resubscribeDelay):
			return ctx.Err()
		}
	}
}

// follow returns when its connection fails, or misses the message of a renewal.
func (t *tail) follow(ctx context.Context) error {
	store := t.queue.store
	group, ctx := errgroup.WithContext(ctx)
	sub := store.client.Subscribe(ctx)
	group.Go(func() error {
		<-ctx.Done()
		return sub.Close() // Nothing else wakes a read.
	})
	group.Go(func() error {
		if err := sub.Subscribe(ctx, t.channel); err != nil {
			return explain(err)
		}
		// Once the subscription is confirmed and the first renewal has run, every later activity is received.
		if _, err := sub.ReceiveTimeout(ctx, store.patience); err != nil {
			return explain(err)
		}
		if err := t.renew(ctx); err != nil {
			return err
		}
		group.Go(func() (err error) {
			for err == nil && sleep(ctx, tailRenewal) {
				err = t.renew(ctx)
			}
			return err
		})
		return t.receive(ctx, sub)
	})
	return group.Wait()
}

func (t *tail) renew(ctx context.Context) error {
	var args writer
	args.number(t.queue.store.tailTerm.Microseconds())
	args.count(t.db)
	_, err := t.queue.run(ctx, t.queue.store.scripts.listen, args)
	return err
}

func (t *tail) receive(ctx context.Context, sub *redis.PubSub) error {
	for {
		received, err := sub.ReceiveTimeout(ctx, tailRenewal+t.queue.store.patience)
		if err != nil {
			return explain(err)
		}
		if msg, ok := received.(*redis.Message); ok {
			t.pass(msg.Payload)
		}
	}
}

// pass gives the listener a message of lua/tail.lua. One that cannot be read is
// skipped, and the next one's count shows it as lost.
func (t *tail) pass(message string) {
	r := fieldReader{rest: message}
	double := func() int64 { return int64(math.Float64frombits(r.fixed(8))) }
	now, created, count := queue.Time(double()), double(), double()
	r.take(4) // The length of the list.
	fields := r.texts()
	activities := make([]queue.Activity, len(fields)/4)
	for i := range activities {
		kind, key, worker, record := fieldReader{rest: fields[4*i]}, fields[4*i+1], fields[4*i+2], fields[4*i+3]
		activities[i] = queue.Activity{Time: now, Kind: queue.ActivityKind(kind.fixed(1)), Key: key, Worker: worker, Record: r.unpack(key, record)}
	}
	if r.err != nil {
		return
	}
	if created != t.created {
		t.count = 0 // Redis lost the queue, whose totals began again.
	}
	lost := count - int64(len(activities)) - t.count
	if lost < 0 {
		lost = 1 // Redis went back to an earlier state, and nobody can say how many.
	}
	t.created, t.count = created, count
	if !t.listening {
		t.listening = true
		t.listener(nil, 0)
	} else if len(activities) > 0 || lost > 0 {
		t.listener(activities, uint64(lost))
	}
}
