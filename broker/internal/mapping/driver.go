package mapping

import (
	"context"
	"strconv"
	"time"

	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/follow"
	"github.com/reconq/reconq/broker/internal/rule"
	"github.com/reconq/reconq/broker/internal/store"
	"github.com/reconq/reconq/broker/internal/telemetry"
)

// retryInterval follows a call that the store has refused for now.
const retryInterval = 100 * time.Millisecond

// Config holds the dependencies of a DeclaredDriver.
type Config struct {
	follow.Surroundings
	Sharing
	Rules *rule.Rules
	// Leftovers are the changes that were read and not stored, by the name of their checkpoint.
	// The driver takes its own out of the map, and Close puts them in.
	Leftovers map[string]checkpoint.Leftovers
	Telemetry *telemetry.Instruments
	// Refresh asks for a call of Observe before the next Round.
	Refresh func()
}

// DeclaredDriver does the work of a queue's declared watches, one round at a time. It belongs to one goroutine.
type DeclaredDriver struct {
	Config
	filters []*rule.Filter
	// watches are those of the roster, by name.
	watches []*declaredWatch
	// latestResync is the ID of the latest resync that started, or empty if none has.
	latestResync string
	// tasks is how many have been made.
	tasks int

	membership
}

// NewDriver returns a driver for a queue's declared watches. It does no I/O.
func NewDriver(c Config) *DeclaredDriver {
	return &DeclaredDriver{Config: c, filters: c.Rules.Filters()}
}

// CheckpointsInUse returns those that the store has to keep.
func (d *DeclaredDriver) CheckpointsInUse() (names []string) {
	for _, w := range d.watches {
		if names = append(names, w.name, sweptName(w.name)); w.source != nil {
			names = append(names, w.source.Tracker.InUse()...)
		}
	}
	return names
}

// Observe takes a heartbeat's answer.
func (d *DeclaredDriver) Observe(at store.Positions) {
	if d.latestResync = ""; at.LatestResync != 0 {
		d.latestResync = strconv.FormatInt(at.LatestResync, 10)
	}
	for _, w := range d.watches {
		w.observe(at.Checkpoints)
	}
}

// Round gives each watch one step. It returns how long to wait before the next round, unless
// the cluster or a worker has news sooner. Convene must come before it.
func (d *DeclaredDriver) Round(ctx context.Context, revision int64) (wait time.Duration, err error) {
	defer d.tellWorkers()
	busy, wakeAt := false, d.conveneAt
	for _, w := range d.watches {
		busy = w.follow() || busy
		moved, err := w.step(ctx, revision)
		if err != nil {
			return 0, err
		}
		busy = busy || moved
		if at := w.wakeAt(d.Clock()); !at.IsZero() && at.Before(wakeAt) {
			wakeAt = at
		}
	}
	if busy || d.claimable() {
		return 0, nil
	}
	return wakeAt.Sub(d.Clock()), nil
}

// Close ends all subscriptions.
func (d *DeclaredDriver) Close() {
	for _, w := range d.watches {
		w.close()
	}
}
