package feed

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/reconq/reconq/broker/internal/activation"
	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/follow"
	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/mapping"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/resync"
	"github.com/reconq/reconq/broker/internal/rule"
	"github.com/reconq/reconq/broker/internal/telemetry"
)

const (
	// heartbeatInterval is how soon an idle feed notices that the store has lost
	// writes, and takes over a resync that has stalled.
	heartbeatInterval = 500 * time.Millisecond
	// A feed that has had no change and no resync for idleAfter slows to idleHeartbeat, which must stay well
	// within checkpoint.ShortGrace. A feed that watches nothing uses unwatchingHeartbeat, since its heartbeat
	// only expires old checkpoints.
	idleAfter, idleHeartbeat, unwatchingHeartbeat = 10 * time.Second, 1500 * time.Millisecond, time.Minute
	// retryInterval follows a failed call to the store, or a refused batch.
	retryInterval = 100 * time.Millisecond
)

// Config holds a queue's rules, and a Driver's dependencies.
type Config struct {
	follow.Surroundings
	Rules    *rule.Rules
	Requires []manifest.Requirement
	// Sharing is nil unless the queue shares objects.
	Sharing *mapping.Sharing
	// Leftovers are from the driver that this one replaces, if any.
	Leftovers LeftoversByName
	Telemetry *telemetry.Instruments
}

// LeftoversByName are the changes that were read and not stored, by the name of their checkpoint.
type LeftoversByName map[string]checkpoint.Leftovers

// Driver does a feed's work, one round at a time. It starts no goroutine and waits only for
// the store, so a simulator can run it.
type Driver struct {
	config  Config
	needs   *activation.Activation
	mapper  rule.Mapper
	sources []*source
	// declared drives the watches that workers declare. It is nil unless the queue shares objects.
	declared *mapping.DeclaredDriver
	// leftovers are those of the sources that are not open.
	leftovers LeftoversByName
	// emptied has the missing kinds whose every object this driver saw deleted.
	emptied map[*activation.Kind]bool

	resync resync.Walker
	// resyncLags says that the store refused the last chunk because a source was behind.
	resyncLags bool

	contact     checkpoint.Contact
	heartbeatAt time.Time
	// activeAt is when the driver last had something to do.
	activeAt time.Time
}

// NewDriver returns a driver for a queue. It does no I/O.
func NewDriver(c Config) (*Driver, error) {
	needs, err := activation.New(c.Clock(), c.Rules, c.Requires)
	if err != nil {
		return nil, err
	}
	d := &Driver{
		config: c, needs: needs, mapper: rule.Mapper{Indexes: rule.NewIndexes(c.Rules), Served: needs.Served},
		leftovers: LeftoversByName{}, emptied: map[*activation.Kind]bool{},
	}
	maps.Copy(d.leftovers, c.Leftovers)
	if c.Sharing != nil {
		d.declared = mapping.NewDriver(mapping.Config{
			Surroundings: c.Surroundings, Sharing: *c.Sharing, Rules: c.Rules, Leftovers: d.leftovers, Telemetry: c.Telemetry, Refresh: d.Refresh,
		})
	}
	return d, nil
}

// Refresh makes the next round look at the store.
func (d *Driver) Refresh() { d.heartbeatAt, d.activeAt = d.config.Clock(), d.config.Clock() }

// Round gives each source, and the resync, one batch at most, so that none holds up another.
// It returns how long to wait before the next round, unless the cluster has news sooner.
func (d *Driver) Round(ctx context.Context, revision int64) (wait time.Duration, err error) {
	d.followKinds()
	if d.declared != nil {
		if err := d.declared.Convene(ctx); err != nil {
			return 0, err
		}
	}
	if !d.config.Clock().Before(d.heartbeatAt) {
		if err := d.heartbeat(ctx); err != nil {
			return 0, err
		}
	}
	// Reading comes first, so that every index is as fresh as it can be.
	busy := false
	for _, s := range d.sources {
		busy = s.Follow() || busy
	}
	for _, s := range d.sources {
		moved, err := s.commit(ctx, revision)
		if errors.Is(err, queue.ErrOutOfMemory) {
			// The store is full, and only running keys frees memory. So the queue becomes active without
			// waiting for its lists to be stored.
			for _, s := range d.sources {
				s.MarkStarted()
			}
		}
		if err != nil {
			return 0, err
		}
		busy = busy || moved
	}
	wait = d.heartbeatAt.Sub(d.config.Clock())
	if d.declared != nil {
		declaredWait, err := d.declared.Round(ctx, revision)
		if err != nil {
			return 0, err
		}
		wait = min(wait, declaredWait)
	}
	moved, err := d.continueResync(ctx, revision)
	switch {
	case busy || moved || err != nil:
		d.activeAt = d.config.Clock()
		return 0, err
	case slices.ContainsFunc(d.sources, func(s *source) bool { return s.Tracker.HasWork() }):
		return min(wait, retryInterval), nil
	}
	return wait, nil
}

// heartbeat tells the store which checkpoints are in use, and learns where they all stand.
func (d *Driver) heartbeat(ctx context.Context) error {
	inUse := d.checkpointsInUse()
	if d.declared != nil {
		inUse = append(inUse, d.declared.CheckpointsInUse()...)
	}
	at, err := d.config.Store.Positions(ctx, inUse)
	if err != nil {
		return err
	}
	now := d.config.Clock()
	if at.Resync.ID != 0 {
		d.activeAt = now
	}
	d.heartbeatAt = now.Add(d.heartbeatPause(now))
	d.contact.Reached(now)
	d.resync.Observe(at.Resync)
	d.resyncLags = d.resyncLags && d.resync.UnderWay()
	for _, s := range d.sources {
		s.Observe(at.Checkpoints)
	}
	if d.declared != nil {
		d.declared.Observe(at)
	}
	return d.retire(ctx, at.Checkpoints, inUse)
}

func (d *Driver) heartbeatPause(now time.Time) time.Duration {
	switch {
	case d.declared != nil:
		return heartbeatInterval
	case len(d.needs.Kinds) == 0:
		return unwatchingHeartbeat
	case now.Sub(d.activeAt) >= idleAfter:
		return idleHeartbeat
	}
	return heartbeatInterval
}

// Describe returns the state of the queue and of its watches, and gives their lag to the metrics.
func (d *Driver) Describe() (activation.Status, []activation.WatchDescription) {
	var behind map[string]time.Time
	for _, s := range d.sources {
		s.noteError()
		since, ok := s.BehindSince()
		if !ok {
			continue
		}
		if behind == nil {
			behind = map[string]time.Time{}
		}
		for _, in := range s.inputs {
			if known, ok := behind[in.Watch.Name()]; !ok || since.Before(known) {
				behind[in.Watch.Name()] = since
			}
		}
	}
	d.config.Telemetry.SetBehind(behind)

	watches := make([]activation.WatchDescription, len(d.needs.Watches))
	for i, w := range d.needs.Watches {
		watches[i] = w.Describe()
	}
	return d.needs.Assess(d.config.Clock()), watches
}

// DescribeDeclared returns the state of the watches that workers have declared.
func (d *Driver) DescribeDeclared() mapping.DeclaredState {
	if d.declared == nil {
		return mapping.DeclaredState{}
	}
	return d.declared.Describe()
}

// Close ends all subscriptions. It returns what the queue's next driver has to take on.
func (d *Driver) Close() LeftoversByName {
	for _, s := range d.sources {
		d.leftovers[s.Tracker.Name] = s.Close()
	}
	d.needs.Close()
	if d.declared != nil {
		d.declared.Close()
	}
	return d.leftovers
}
