package serving

import (
	"context"
	"log/slog"
	"maps"
	"sync/atomic"
	"time"

	"github.com/reconq/reconq/broker/internal/convert"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/store"
)

// idleUpkeepInterval is about how soon the loss of a part of an idle queue is noticed.
const idleUpkeepInterval = 15 * time.Second

// upkeep has the store check the queue, and sees a reindex through.
type upkeep struct {
	store store.Upkeep
	log   *slog.Logger
	// onLoss is called when the store has found something missing.
	onLoss func()
	due    chan struct{}
	// asked is when it was last due. Only the queue's goroutine uses it.
	asked time.Time
	// formatWaits says that the wait for format 2 is running, which takes a report each second.
	formatWaits atomic.Bool
}

// ask follows each good round of the queue.
func (u *upkeep) ask(idle bool) {
	if since := time.Since(u.asked); since >= idleUpkeepInterval-reportInterval || !idle && since >= reportInterval/2 {
		u.asked = time.Now()
		poke(u.due)
	}
}

func (u *upkeep) run(ctx context.Context) {
	var (
		logged  queue.Loss
		failing bool
	)
	for {
		select {
		case <-ctx.Done():
			return
		case <-u.due:
		}
		found, err := u.store.Maintain(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			u.log.Warn("cannot check that the store has all of the queue", "error", err)
		}
		if failing = err != nil; failing {
			continue
		}
		u.formatWaits.Store(found.FormatWait > 0)
		if found.Reindexing {
			poke(u.due)
		} else if found.Loss.At != logged.At || !maps.Equal(found.Loss.Parts, logged.Parts) {
			// Every broker says so, for as long as describe would.
			if logged = found.Loss; found.Loss.At != 0 && time.Since(found.Loss.At.Wall()) < convert.LossMemory {
				u.log.Error("the store has lost a part of the queue", "lost", convert.DescribeLoss(found.Loss))
				u.onLoss()
			}
		}
	}
}
