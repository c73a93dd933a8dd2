package stage

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/reconq/reconq/integration/chaos/check"
	"github.com/reconq/reconq/integration/chaos/schedule"
	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/testenv"
)

// fault is a fault as it happened, with what it took from each queue.
type fault struct {
	check.Fault
	losses map[queue]check.Loss
}

// inject waits for a fault's time, and returns once it has been healed.
func (s *stage) inject(ctx context.Context, planned schedule.Fault) error {
	if err := sleep(ctx, planned.At); err != nil {
		return err
	}
	for _, part := range planned.Parts() {
		lock, _ := s.parts.LoadOrStore(part, new(sync.Mutex))
		lock.(*sync.Mutex).Lock()
		defer lock.(*sync.Mutex).Unlock()
	}
	f := fault{check.Fault{Fault: planned, Begin: time.Now()}, map[queue]check.Loss{}}
	err := s.apply(ctx, &f)
	if f.End.IsZero() {
		f.End = time.Now()
	}
	s.recorder.fault(f)
	return err
}

func (s *stage) apply(ctx context.Context, f *fault) error {
	processes, links := s.targets(f.Fault.Fault)
	switch f.Kind {
	case schedule.KillBroker, schedule.KillAllBrokers, schedule.KillWorker:
		return during(ctx, f.For, processes, (*process).kill, (*process).start)
	case schedule.StopBroker:
		return during(ctx, f.For, processes, func(p *process) error { return p.stop(ctx) }, (*process).start)
	case schedule.FreezeBroker, schedule.FreezeWorker:
		return during(ctx, f.For, processes,
			func(p *process) error {
				err := p.signal(syscall.SIGSTOP)
				f.Begin = time.Now()
				return err
			},
			func(p *process) error { return p.signal(syscall.SIGCONT) })
	case schedule.CutWorkerLink, schedule.CutRedisLink, schedule.CutAPILink:
		return breakLinks(ctx, f.For, links, (*testenv.Proxy).Cut)
	case schedule.DelayWorkerLink, schedule.DelayRedisLink, schedule.DelayAPILink:
		return breakLinks(ctx, f.For, links, func(p *testenv.Proxy) { p.Delay(f.Delay) })
	case schedule.BlackHoleWorkerLink, schedule.BlackHoleRedisLink, schedule.BlackHoleAPILink:
		return breakLinks(ctx, f.For, links, (*testenv.Proxy).BlackHole)
	case schedule.RestartRedis:
		return restart(ctx, f.For, s.redis.Primary)
	case schedule.FailOverRedis:
		return s.failOver(ctx, f)
	case schedule.FlushRedis:
		return s.flush(ctx, f)
	case schedule.DeleteIndex:
		return s.deleteIndex(ctx, f)
	case schedule.RestartAPIServer:
		return restart(ctx, f.For, s.cluster)
	case schedule.CompactEtcd:
		return s.cluster.Compact(ctx)
	case schedule.HideKind:
		return during(ctx, f.For, f.Targets,
			func(n int) error { s.brokers[n].front.Hide(rig.Widget.APIVersion); return nil },
			func(n int) error { s.brokers[n].front.Hide(""); return nil })
	case schedule.ThrottleLists:
		for _, n := range f.Targets {
			s.brokers[n].front.Throttle(true)
		}
		return during(ctx, f.For, processes, (*process).kill, (*process).start)
	case schedule.HoldDelete:
		return s.holdDelete(ctx, f)
	}
	return fmt.Errorf("unknown fault %q", f.Kind)
}

func (s *stage) targets(f schedule.Fault) (processes []*process, links []*testenv.Proxy) {
	for _, n := range f.Targets {
		switch f.Kind.Part() {
		case schedule.Broker:
			processes = append(processes, s.brokers[n].process)
		case schedule.Worker:
			processes = append(processes, s.workers[n].processes...)
		case schedule.RedisLink:
			links = append(links, s.brokers[n].redisLink...)
		case schedule.APILink:
			links = append(links, s.brokers[n].apiLink)
		case schedule.WorkerLink:
			for _, b := range f.Brokers {
				links = append(links, s.workers[n].links[b])
			}
		}
	}
	return processes, links
}

// during harms every target, and heals them after d.
func during[T any](ctx context.Context, d time.Duration, targets []T, harm, heal func(T) error) error {
	var errs []error
	for _, t := range targets {
		errs = append(errs, harm(t))
	}
	errs = append(errs, sleep(ctx, d))
	for _, t := range targets {
		errs = append(errs, heal(t))
	}
	return errors.Join(errs...)
}

func breakLinks(ctx context.Context, d time.Duration, links []*testenv.Proxy, harm func(*testenv.Proxy)) error {
	return during(ctx, d, links,
		func(p *testenv.Proxy) error { harm(p); return nil },
		func(p *testenv.Proxy) error { p.Heal(); return nil })
}

type server interface {
	Kill()
	Restart(context.Context) error
}

func restart(ctx context.Context, down time.Duration, s server) error {
	s.Kill()
	if err := sleep(ctx, down); err != nil {
		return err
	}
	return s.Restart(ctx)
}

// failOver loses the writes of the last f.For.
func (s *stage) failOver(ctx context.Context, f *fault) error {
	if err := s.redis.WaitSynced(ctx); err != nil {
		return err
	}
	if err := s.redis.StopReplication(ctx); err != nil {
		return err
	}
	if err := sleep(ctx, f.For); err != nil {
		return err
	}
	f.Begin = time.Now()
	if err := s.recordLoss(ctx, f); err != nil {
		return err
	}
	if err := s.redis.Failover(ctx); err != nil {
		return err
	}
	f.End = time.Now()
	return s.redis.Replica.Restart(ctx)
}
