package versions

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/rig/history"
	"github.com/reconq/reconq/integration/internal/testenv"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const queueName = "q"

// site is one queue under load, on brokers that start as those of the first release. Each broker has a worker
// of its own. When the test ends, the rig checks that no two runs of a key have overlapped.
type site struct {
	*rig.Rig
	t        *testing.T
	leaseTTL time.Duration
	widgets  *rig.Objects
	queue    *rig.Queue
	load     *load
	store    *redis.Client
	// link carries the brokers' calls to Redis.
	link *testenv.Proxy

	released, current string
	brokers           []*rig.Broker
	workers           []*rig.Worker
	// logs are those of every broker that has run.
	logs []*testenv.Log

	// unblocked is closed to end the runs of the keys in the namespace "blocked", and to speed up those in "slow".
	unblocked chan struct{}
	unblock   func()
}

func newSite(t *testing.T, brokers int, leaseTTL time.Duration) *site {
	released, err := testenv.ReleasedReconqd(t.Context())
	rig.Must(t, err)
	r := rig.New(t)
	s := &site{
		Rig: r, t: t, leaseTTL: leaseTTL, widgets: r.Objects(rig.Widget), link: r.Proxy(r.Redis.Addr), released: released,
		store: redis.NewClient(&redis.Options{Addr: r.Redis.Addr, ReadTimeout: rig.Patience}), unblocked: make(chan struct{}),
	}
	t.Cleanup(func() { s.store.Close() })
	for range brokers {
		b := r.NewBroker(s.manifest(), "--redis", "redis://"+s.link.Addr)
		s.current, s.brokers = b.Program, append(s.brokers, b)
		s.start(b, released)
	}
	s.queue = r.Queue(queueName, s.brokers...)
	for _, b := range s.brokers {
		s.workers = append(s.workers, s.queue.WorkAt(b.Addr, s.handle, client.Concurrency(8)))
	}
	s.unblock = sync.OnceFunc(func() { close(s.unblocked) })
	t.Cleanup(s.unblock)

	// An object that came and went before the first list would be owed no run.
	s.queue.Mark(s.widgets)
	s.load = newLoad(t)
	s.load.createAndDelete(s.widgets)
	for _, b := range s.brokers {
		s.load.enqueueThrough(b)
	}
	s.work()
	return s
}

func (s *site) manifest(more ...string) string {
	return rig.Manifest(queueName, append([]string{"for: " + s.widgets.Source(), "leaseTTL: " + s.leaseTTL.String(), "retry: {initialDelay: 50ms, maxDelay: 500ms}"}, more...)...)
}

// handle takes long enough for events to meet runs, and sometimes fails.
func (s *site) handle(ctx context.Context, d client.Delivery) (client.Result, error) {
	switch d.Namespace() {
	case "blocked":
		<-s.unblocked
		return client.Result{}, nil
	case "slow":
		select {
		case <-s.unblocked:
		case <-time.After(500 * time.Millisecond):
		case <-ctx.Done():
		}
		return client.Result{}, context.Cause(ctx)
	}
	select {
	case <-time.After(rand.N(3 * eventPause)):
	case <-ctx.Done():
		return client.Result{}, context.Cause(ctx)
	}
	if rand.N(10) == 0 {
		return client.Result{}, rig.ErrFail
	}
	return client.Result{}, nil
}

func (s *site) start(b *rig.Broker, program string) {
	s.t.Helper()
	b.Program = program
	b.Start()
	s.logs = append(s.logs, b.Log)
}

// replace restarts a broker as another program, with more lines in its spec, and lets the brokers work.
func (s *site) replace(b *rig.Broker, program string, spec ...string) {
	s.t.Helper()
	b.Stop()
	s.write(b, spec...)
	s.start(b, program)
	s.work()
}

// write gives a broker a new spec.
func (s *site) write(b *rig.Broker, spec ...string) {
	s.t.Helper()
	rig.Must(s.t, os.WriteFile(b.ConfigPath+".new", []byte(s.manifest(spec...)), 0o600))
	rig.Must(s.t, os.Rename(b.ConfigPath+".new", b.ConfigPath))
}

// work returns once each broker has delivered keys over a time in which it checks the queue for losses.
func (s *site) work() {
	s.t.Helper()
	const checkInterval = time.Second
	began := time.Now()
	rig.Eventually(s.t, func(context.Context) error {
		recent := s.queue.Runs().Where(func(r history.Run) bool { return r.Start.After(began) })
		for _, w := range s.workers {
			runs := recent.Where(func(r history.Run) bool { return r.Worker == w.Name })
			if len(runs) < 5 || runs[len(runs)-1].Start.Sub(runs[0].Start) < 2*checkInterval {
				return fmt.Errorf("%s has had only %d runs since %s", w.Name, len(runs), began.Format(time.StampMilli))
			}
		}
		return nil
	})
}

// enqueueMany adds keys to a namespace. Those without a delay are owed a run.
func (s *site) enqueueMany(namespace string, n int, like client.Event) {
	s.t.Helper()
	events := slices.Repeat([]client.Event{like}, n)
	for i := range events {
		if events[i].Key = fmt.Sprintf("%s/%d", namespace, i); like.Delay == 0 {
			s.load.owe(events[i].Key, time.Now())
		}
	}
	s.queue.EnqueueEvents(events...)
}

// finish stops the load, and checks that every key has had its run and that no broker has reported a loss.
func (s *site) finish(left rig.Counts) {
	s.t.Helper()
	s.load.stop()
	s.unblock()
	s.queue.WaitCounts(left)
	rig.Eventually(s.t, func(context.Context) error { return s.load.checkServed(s.queue.Runs()) })
	s.queue.WaitCounts(left)
	s.expectNoLoss()
}

func (s *site) expectNoLoss() {
	s.t.Helper()
	rig.Equal(s.t, "the queue's loss", s.queue.Info().GetLoss(), nil)
	rig.Equal(s.t, "the losses that the store has counted", s.meta("losses"), 0)
	for _, log := range s.logs {
		if log.Contains("the store has lost a part of the queue") {
			s.t.Errorf("a broker reports a loss:\n%s", log)
		}
	}
}

// The rest reads Redis itself, in the format of docs/internals/stored-format.md.

func (s *site) key(suffix string) string { return s.Prefix + ":{" + queueName + "}:" + suffix }

// meta returns one of the queue's numbers. A missing one is zero.
func (s *site) meta(field string) int64 {
	s.t.Helper()
	fields, err := s.store.HGetAll(s.t.Context(), s.key("meta")).Result()
	rig.Must(s.t, err)
	n, _ := strconv.ParseInt(fields[field], 10, 64)
	return n
}

func (s *site) waitMeta(field, want string, ok func(int64) bool) {
	s.t.Helper()
	rig.Eventually(s.t, func(context.Context) error {
		if n := s.meta(field); !ok(n) {
			return fmt.Errorf("%s is %d, want %s", field, n, want)
		}
		return nil
	})
}

// skipFormatWait cuts short the minute that follows the last report of a released broker, once it is passing.
func (s *site) skipFormatWait() {
	s.t.Helper()
	s.waitMeta("format_wait", "less than a minute", func(left int64) bool { return left < time.Minute.Microseconds() })
	rig.Must(s.t, s.store.HSet(s.t.Context(), s.key("meta"), "format_wait", 1).Err())
	s.waitMeta("format_wait", "zero", func(left int64) bool { return left == 0 })
}

// inFormat2 counts the records that have a flag which format 1 lacks.
func inFormat2(records []string) (n int) {
	const lowestNewFlag = 1024
	for _, record := range records {
		if binary.LittleEndian.Uint16([]byte(record)) >= lowestNewFlag {
			n++
		}
	}
	return n
}

// checkFormat1 returns an error if the queue has anything that a released broker would refuse, misread or miss.
func (s *site) checkFormat1(ctx context.Context) error {
	groupKeys := []string{s.key("backlog"), s.key("groups"), s.key("group_timers"), s.key("group_states")}
	tx := s.store.TxPipeline()
	format, records, found := tx.HGet(ctx, s.key("meta"), "format"), tx.HVals(ctx, s.key("records")), tx.Exists(ctx, groupKeys...)
	if _, err := tx.Exec(ctx); err != nil {
		return err
	}
	if newer := inFormat2(records.Val()); format.Val() != "1" || newer > 0 || found.Val() > 0 {
		return fmt.Errorf("the queue is in format %s, with %d records of format 2 and %d of %s", format.Val(), newer, found.Val(), strings.Join(groupKeys, ", "))
	}
	return nil
}

// waitFormat returns once a move is over.
func (s *site) waitFormat(format int64) {
	s.t.Helper()
	s.waitMeta("format", fmt.Sprint(format), func(n int64) bool { return n == format })
	s.queue.WaitInfo("done with its reindex", func(q *pb.Queue) bool { return !q.GetReindexing() })
	if format == 1 {
		rig.Must(s.t, s.checkFormat1(s.t.Context()))
	}
}
