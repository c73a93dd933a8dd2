package mapping

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/reconq/reconq/broker/internal/activation"
	"github.com/reconq/reconq/broker/internal/roster"
)

// DeclaredState is a queue's declared watches at one moment.
type DeclaredState struct {
	Watches []WatchDescription
	// NeedsWorker says why the queue needs a worker although it may have no keys, or is empty.
	NeedsWorker string
	// AnyRefused says that some declared watch is refused, to this broker or to a worker.
	AnyRefused bool
}

// WatchDescription is one declared watch as one broker sees it.
type WatchDescription struct {
	Name string
	roster.Declaration
	WatchStatus
	// Part is the sum of all brokers'.
	roster.Part
	// BehindSince is when its oldest change came that is not stored. Behind says that there is one.
	BehindSince time.Time
	Behind      bool
	Objects     int
	Resyncing   bool
	// Triggers names the manifest's watch whose triggers filter this watch's changes, if there is one.
	Triggers string
}

// Delay says why a change may not have reached its keys yet, or is empty.
func (d DeclaredState) Delay(now time.Time) string {
	// A shorter lag is usual.
	const minLag = 2 * time.Second
	for _, w := range d.Watches {
		switch {
		case w.SetAside > 0:
			return fmt.Sprintf("a handler fails on changes of %s, which are being tried again: %s", w.Kind, w.Error)
		case w.Behind && now.Sub(w.BehindSince) >= minLag:
			return fmt.Sprintf("changes of %s have waited %v for a worker to map them", w.Kind, now.Sub(w.BehindSince).Round(time.Second))
		}
	}
	return d.NeedsWorker
}

// Describe returns the watches as they are now. A watch of the manifest whose kind no worker has declared is among them.
func (d *DeclaredDriver) Describe() (all DeclaredState) {
	for _, w := range d.watches {
		one := w.describe()
		all.Watches, all.NeedsWorker = append(all.Watches, one), cmp.Or(all.NeedsWorker, w.needsWorker(one.WatchStatus))
	}
	for _, f := range d.filters {
		if !slices.ContainsFunc(d.watches, func(w *declaredWatch) bool { return w.filter == f }) {
			apiVersion, kind := f.GVK.ToAPIVersionAndKind()
			all.Watches = append(all.Watches, WatchDescription{
				Name: f.Watch, Triggers: f.Watch, Declaration: roster.Declaration{APIVersion: apiVersion, Kind: kind},
				WatchStatus: WatchStatus{State: activation.WatchPending, Reason: "NotDeclared", Message: "no worker has declared a watch of this kind in this version; check the spelling of both"},
			})
		}
	}
	all.AnyRefused = d.roster.Refusal() != "" || slices.ContainsFunc(all.Watches, func(w WatchDescription) bool { return w.Refused })
	all.NeedsWorker = cmp.Or(d.roster.Refusal(), all.NeedsWorker)
	// A queue with rules of its own may share objects only for reading.
	if len(d.watches) == 0 && (len(d.filters) > 0 || len(d.Rules.Inputs()) == 0) {
		all.NeedsWorker = cmp.Or(all.NeedsWorker, "no worker has declared a watch yet; one that waits for a CRD declares none, and its log names the kind")
	}
	return all
}

func (w *declaredWatch) describe() WatchDescription {
	d := WatchDescription{Name: w.name, Declaration: w.declaration, WatchStatus: w.status(), Part: w.all, Resyncing: w.resyncing()}
	d.Error = cmp.Or(d.Error, w.lastError)
	if w.filter != nil {
		d.Triggers = w.filter.Watch
	}
	if w.source != nil {
		d.Objects = w.source.Status().Objects
		d.BehindSince, d.Behind = w.source.BehindSince()
	}
	if w.abandoned {
		d.Behind = false
		d.WatchStatus = WatchStatus{State: activation.WatchPending, Reason: "Abandoned", Message: "no worker declares it any more, so it will be dropped"}
	}
	return d
}

func (w *declaredWatch) needsWorker(status WatchStatus) string {
	switch {
	case w.abandoned:
	case status.Refused:
		return fmt.Sprintf("the watch of %s is refused: %s", w.declaration.Kind, status.Message)
	case w.all.Declarers > 0 || w.source == nil:
	case w.all.WantsMapper || w.hasPrivateWork() || w.task != nil && len(w.task.unmapped) > 0 || w.resyncing() && w.source.Status().Objects > 0:
		return fmt.Sprintf("changes of %s wait for a worker to map them", w.declaration.Kind)
	}
	return ""
}

// tellWorkers passes on the watches' statuses, if they have changed.
func (d *DeclaredDriver) tellWorkers() {
	statuses := make(map[string]WatchStatus, len(d.watches))
	for _, w := range d.watches {
		statuses[w.name] = w.status()
	}
	if len(d.watches) == roster.MaxWatches {
		for _, worker := range d.workers {
			for name := range worker.Watches {
				if _, ok := statuses[name]; !ok {
					message := fmt.Sprintf("the queue has %d declared watches, which is the limit", roster.MaxWatches)
					statuses[name] = WatchStatus{State: activation.WatchPending, Reason: "TooManyWatches", Message: message, Refused: true}
				}
			}
		}
	}
	if d.told == nil || !maps.Equal(statuses, d.told) {
		d.told = statuses
		d.Workers.Tell(maps.Clone(statuses))
	}
}
