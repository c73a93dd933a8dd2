package stage

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/reconq/reconq/integration/chaos/check"
	"github.com/reconq/reconq/integration/chaos/schedule"
	"github.com/reconq/reconq/integration/internal/testenv"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	// patience is how long the system has to settle. It allows for a heavily loaded machine.
	patience    = 90 * time.Second
	callTimeout = 10 * time.Second
	pollEvery   = 200 * time.Millisecond
)

// quiet waits for the system to settle, records a quiet point, and reports whether
// it did settle. It only looks: nothing here helps the system along.
func (s *stage) quiet(ctx context.Context) (bool, error) {
	store := dial(s.redis.Primary)
	defer store.Close()
	start := time.Now()
	for {
		points, settled := map[queue]check.Quiet{}, true
		for _, q := range queues {
			point := check.Quiet{Unwell: s.unwell(ctx, q)}
			var err error
			if point.Stored, err = stored(ctx, store, q); err != nil {
				return false, fmt.Errorf("read the store: %w", err)
			}
			point.At = time.Now()
			point.Waited = point.At.Sub(start)
			if settled = settled && len(point.Unwell)+len(point.Stored) == 0; settled {
				h, err := s.recorder.history(q)
				if err != nil {
					return false, err
				}
				settled = check.Settled(h, point.At)
			}
			points[q] = point
		}
		if settled || time.Since(start) > patience || s.anyCrashed() {
			for q, point := range points {
				s.recorder.quiet(q, point)
			}
			return settled, nil
		}
		if err := sleep(ctx, pollEvery); err != nil {
			return false, err
		}
	}
}

func (s *stage) anyCrashed() bool {
	return slices.ContainsFunc(s.brokers, (*broker).crashed) ||
		slices.ContainsFunc(s.workers, func(w *worker) bool { return slices.ContainsFunc(w.processes, (*process).crashed) })
}

// unwell describes the brokers and workers that are not at work on a queue.
func (s *stage) unwell(ctx context.Context, q queue) (unwell []string) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	connected := map[string]bool{}
	for _, b := range s.brokers {
		workers, err := b.inspect(ctx, q)
		if err != nil {
			unwell = append(unwell, fmt.Sprintf("%s: %v", b.name, err))
		}
		for _, w := range workers {
			connected[w.GetName()] = true
		}
	}
	for n, w := range s.workers {
		name := schedule.WorkerName(n)
		if q.stateless {
			if n >= schedule.Controllers {
				break
			}
			// A controller has the default name, which ends with its process's ID.
			name = fmt.Sprintf("-%d", w.processes[1].current.PID())
		}
		if !slices.ContainsFunc(slices.Collect(maps.Keys(connected)), func(other string) bool { return strings.HasSuffix(other, name) }) {
			unwell = append(unwell, schedule.WorkerName(n)+" has no stream")
		}
	}
	return unwell
}

// inspect returns the workers of a queue that a broker knows of, if it is watching and has nothing left to map.
func (b *broker) inspect(ctx context.Context, q queue) ([]*pb.Worker, error) {
	info, err := b.activeQueue(ctx, q)
	if err != nil {
		return nil, err
	}
	if info.GetResyncing() {
		return nil, errors.New("the queue is resyncing")
	}
	for _, w := range info.GetDeclaredWatches() {
		// A broker that lags may hold changes until a worker comes to it, and they would then count in the next round.
		if w.GetResyncing() || w.GetLag() != nil || w.GetSetAside() > 0 {
			return nil, fmt.Errorf("a declared watch is not at rest: %v", w)
		}
	}
	workers, err := b.operator.ListWorkers(ctx, &pb.ListWorkersRequest{Queue: q.name})
	return workers.GetWorkers(), err
}

// activeQueue describes a queue, if the broker is watching and delivering for it.
func (b *broker) activeQueue(ctx context.Context, q queue) (*pb.Queue, error) {
	answer, err := b.operator.GetQueue(ctx, &pb.GetQueueRequest{Queue: q.name})
	if err != nil {
		return nil, err
	}
	info := answer.GetQueue()
	if info.GetStatus().GetState() != pb.QueueState_QUEUE_STATE_ACTIVE {
		return nil, fmt.Errorf("the queue is %v", info.GetStatus())
	}
	for _, w := range info.GetWatches() {
		if w.GetState() != pb.WatchState_WATCH_STATE_ACTIVE {
			return nil, fmt.Errorf("watch %q is %v: %s", w.GetName(), w.GetState(), w.GetLastError())
		}
	}
	if n := len(info.GetWatches()) + len(info.GetDeclaredWatches()); n != watchedKinds {
		return nil, fmt.Errorf("the queue has %d watches", n)
	}
	for _, w := range info.GetDeclaredWatches() {
		if w.GetState() != pb.WatchState_WATCH_STATE_ACTIVE || w.GetMapper() == "" {
			return nil, fmt.Errorf("a declared watch is not at work: %v", w)
		}
	}
	return info, nil
}

// awaitActive waits until a broker is watching and delivering for every queue. It does not wait for rest,
// which a busy machine never reaches while objects are being written.
func (b *broker) awaitActive(ctx context.Context) error {
	return await(ctx, func(ctx context.Context) error {
		for _, q := range queues {
			if _, err := b.activeQueue(ctx, q); err != nil {
				return fmt.Errorf("%s is not at work on queue %s: %w", b.name, q.name, err)
			}
		}
		return nil
	})
}

// await repeats a check until it passes, for as long as the system has to settle.
func await(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return testenv.Eventually(ctx, check)
}
