package serving

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/pathcheck"
)

const (
	// A new spec's paths are checked at once, and then at doubling intervals. The first few catch the
	// schema of a CRD that was applied together with the manifest, and the later ones an edit of a CRD.
	firstRecheck, lastRecheck = time.Second, 30 * time.Second
	// maxWarnings bounds the broker's report, and the resource's status.
	maxWarnings = 20
)

// pathWarner keeps the warnings about the paths of the spec in force up to date.
type pathWarner struct {
	log *slog.Logger
	// onChange is called when there is something new to report.
	onChange func()
	// cancel and running belong to the queue's goroutine.
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu       sync.Mutex
	warnings []string
	// complete is false until the cluster has said which schemas it has, if any are needed.
	complete bool
}

// Warnings returns what is wrong with the paths of the spec in force. The caller must not change them.
func (q *Instance) Warnings() []string {
	warnings, _ := q.warner.current()
	return warnings
}

func (w *pathWarner) current() (warnings []string, complete bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.warnings, w.complete
}

// start begins to check another spec. Without a catalog, only the compiled-in types are used.
func (w *pathWarner) start(spec manifest.Spec, catalog func() *pathcheck.Catalog) {
	w.stop()
	w.set(nil, false)
	paths := pathcheck.PathsIn(spec)
	kinds := paths.KindsToLookUp()
	w.set(paths.Warnings(nil), len(kinds) == 0)
	if len(kinds) == 0 {
		return
	}
	var ctx context.Context
	ctx, w.cancel = context.WithCancel(context.Background())
	w.running.Go(func() {
		failing := false
		for pause := firstRecheck; ctx.Err() == nil; pause = min(2*pause, lastRecheck) {
			if c := catalog(); c != nil {
				shapes, err := c.Shapes(ctx, kinds, pause/2)
				if ctx.Err() != nil {
					return
				}
				if err != nil && !failing {
					w.log.Warn("cannot check all of the manifest's paths; trying again", "error", err)
				}
				failing = err != nil
				_, wasComplete := w.current()
				w.set(paths.Warnings(shapes), wasComplete || !failing)
			}
			select {
			case <-ctx.Done():
			case <-time.After(pause):
			}
		}
	})
}

func (w *pathWarner) stop() {
	if w.cancel != nil {
		w.cancel()
	}
	w.running.Wait()
}

// set logs the warnings that are new.
func (w *pathWarner) set(warnings []string, complete bool) {
	if more := len(warnings) - maxWarnings; more > 0 {
		warnings = append(warnings[:maxWarnings], fmt.Sprintf("and %d more, which `reconqd check` lists", more))
	}
	w.mu.Lock()
	old, wasComplete := w.warnings, w.complete
	w.warnings, w.complete = warnings, complete
	w.mu.Unlock()
	for _, warning := range warnings {
		if !slices.Contains(old, warning) {
			w.log.Warn("a path in the manifest can never give a value", "warning", warning)
		}
	}
	if complete != wasComplete || !slices.Equal(old, warnings) {
		w.onChange()
	}
}
