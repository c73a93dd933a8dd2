package main

import (
	"context"
	"log"
	"runtime"
	"time"

	"github.com/prometheus/procfs"
)

const (
	stolenFigure = "stolen"
	// maxStolen is the percentage of the cores' time above which a trial says more about
	// the host of a virtual machine than about what runs in it.
	maxStolen = 5
	maxTries  = 2
)

// undisturbed runs a trial, and runs it again if too much time was stolen meanwhile.
// Whatever the trials measured plays no part in that choice.
func undisturbed(ctx context.Context, try trial) (figures, error) {
	var calmest figures
	for range maxTries {
		before, err := stolenSeconds()
		if err != nil {
			return nil, err
		}
		began := time.Now()
		got, err := try(ctx)
		if err != nil {
			return nil, err
		}
		after, err := stolenSeconds()
		if err != nil {
			return nil, err
		}
		got[stolenFigure] = 100 * (after - before) / time.Since(began).Seconds() / float64(runtime.NumCPU())
		if calmest == nil || got[stolenFigure] < calmest[stolenFigure] {
			calmest = got
		}
		if got[stolenFigure] <= maxStolen {
			break
		}
		log.Printf("the host took %.0f%% of the cores during a trial", got[stolenFigure])
	}
	return calmest, nil
}

func stolenSeconds() (float64, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, err
	}
	stat, err := proc.Stat()
	return stat.CPUTotal.Steal, err
}
