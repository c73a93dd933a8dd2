package redisstore

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
)

// movingSlotRetry is the pause between tries while a queue moves to another shard.
const movingSlotRetry = 20 * time.Millisecond

// handle implements store.Queue.
type handle struct {
	store *Store
	name  string
	base  string
	keys  []string
	hint  string
	// spec is restored to Redis if Redis loses the queue.
	spec atomic.Pointer[queue.Spec]
	// seen is the queue's ServedTimes after the handle's last offer or report.
	seen atomic.Pointer[queue.ServedTimes]
	// registered is when the queue was last added to the list of names.
	registered atomic.Pointer[time.Time]
	clock      clock

	mu   sync.Mutex
	idle []*callSlot
	lost []lostCall
}

// callSlot carries one call at a time. Its calls are numbered, so a script can recognize a call that was sent
// twice; see lua/call.lua.
type callSlot struct {
	keys   []string
	serial int64
}

func (q *handle) takeCallSlot() *callSlot {
	q.mu.Lock()
	defer q.mu.Unlock()
	if n := len(q.idle); n > 0 {
		l := q.idle[n-1]
		q.idle = q.idle[:n-1]
		return l
	}
	key := q.base + "lane:" + q.store.id + ":" + strconv.FormatInt(q.store.callSlots.Add(1), 10)
	return &callSlot{keys: append(slices.Clip(q.keys), key)}
}

func (q *handle) returnCallSlot(l *callSlot) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.idle = append(q.idle, l)
}

// send calls a script under the call slot's current number. On an error the reader is empty.
func (q *handle) send(ctx context.Context, l *callSlot, script *script, args writer) (*fieldReader, error) {
	start := time.Now()
	defer q.store.telemetry.Called(script.name, start)
	keys, madeRoom := l.keys, false
	if script.hasHistory {
		keys = slices.Concat(q.keys, historyKeys(q.base), l.keys[len(q.keys):])
	}
	for sent, refusals := start, 0; ; sent = time.Now() {
		r, err := q.call(ctx, script, keys, q.header(l.serial, sent, true), args)
		switch {
		case err == nil:
			q.clock.note(reading{r.now, sent, time.Now()}, false)
			return r, nil
		case clockRefused(err):
			refusals++
			if err := q.correctClock(ctx, err, sent, refusals); err != nil {
				return r, err
			}
		case !madeRoom && errors.Is(explain(err), queue.ErrOutOfMemory) && q.store.dropHistories(ctx):
			madeRoom = true
		case !slotIsMoving(err) || time.Since(start) > q.store.patience || !sleep(ctx, movingSlotRetry):
			err = explain(err)
			q.store.fullness.note(err)
			return r, err
		}
	}
}

// call runs a script, and returns Redis's own error.
func (q *handle) call(ctx context.Context, script *script, keys []string, header []byte, args writer) (*fieldReader, error) {
	reply, err := script.Run(ctx, q.store.client, keys, header, q.store.hintChannel(), q.hint, []byte(args)).Slice()
	if err != nil || len(reply) != 2 {
		return &fieldReader{}, cmp.Or(err, errTruncated)
	}
	now, _ := reply[0].(int64)
	result, _ := reply[1].(string)
	r := &fieldReader{now: queue.Time(now), rest: result}
	if result != "" {
		r.length() // A result is one list, whose items the caller knows.
	}
	return r, nil
}

func (q *handle) runOnce(ctx context.Context, script *script, args writer) (*fieldReader, error) {
	l := q.takeCallSlot()
	defer q.returnCallSlot(l)
	l.serial++
	return q.send(ctx, l, script, args)
}

// run calls a script, first putting the spec back if Redis has lost the queue.
func (q *handle) run(ctx context.Context, script *script, args writer) (*fieldReader, error) {
	l := q.takeCallSlot()
	defer q.returnCallSlot(l)
	return q.runOn(ctx, l, script, args)
}

func (q *handle) runOn(ctx context.Context, l *callSlot, script *script, args writer) (*fieldReader, error) {
	l.serial++
	r, err := q.send(ctx, l, script, args)
	if spec := q.spec.Load(); spec != nil && errors.Is(err, queue.ErrNoQueue) {
		q.store.log.Warn("Redis has lost the queue; restoring its spec", "queue", q.name)
		if _, err := q.configure(ctx, *spec); err != nil {
			return r, err
		}
		return q.send(ctx, l, script, args)
	}
	return r, err
}

// change is like run, and then wakes this broker's dispatcher, which may now have something to do.
func (q *handle) change(ctx context.Context, script *script, args writer) (*fieldReader, error) {
	r, err := q.run(ctx, script, args)
	if err == nil {
		q.store.hints.Send(q.name)
	}
	return r, err
}
