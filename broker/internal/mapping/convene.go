package mapping

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/reconq/reconq/broker/internal/roster"
	"github.com/reconq/reconq/broker/internal/store"
)

const (
	// conveneInterval is how soon a broker learns of a new declaration, or of a claim that is free.
	conveneInterval = 500 * time.Millisecond
	// maxSwaps is how often in a row a broker tries to update a roster that others keep changing.
	maxSwaps = 8
	// moveInterval spaces the requests that a worker connect to another broker.
	moveInterval = 3 * time.Second
)

var errContended = errors.New("other brokers keep changing the roster of the declared watches")

// membership is what a driver remembers of the roster.
type membership struct {
	// roster is as of the last report, and workers are those that were reported.
	roster     roster.Roster
	workers    []*Worker
	generation uint64
	conveneAt  time.Time
	// seen is the roster that a task's opening last returned, and revisions are those in it.
	seen      string
	revisions map[string]time.Duration
	nextMove  time.Time
	// told is what the workers last heard.
	told map[string]WatchStatus
}

// role is what the roster says about one watch.
type role struct {
	// mapper is the worker on this broker that gets the watch's changes, or nil.
	mapper *Worker
	claim  claim
	// offered says that the last report named the mapper.
	offered   bool
	abandoned bool
	// all is the sum of every broker's part.
	all roster.Part
}

// Convene tells the other brokers of this one's workers and learns of theirs, if that is due.
func (d *DeclaredDriver) Convene(ctx context.Context) error {
	workers, generation := d.Workers.Mappers()
	if generation == d.generation && d.Clock().Before(d.conveneAt) && !d.claimable() {
		return nil
	}
	d.chooseMappers(workers)
	report := d.report(workers)
	data, now, err := d.Store.Roster(ctx, nil)
	for swaps := 0; err == nil; swaps++ {
		r, unreadable := roster.Parse(data)
		changed, resync := r.Update(now, report)
		if unreadable {
			resync = "the roster of its declared watches could not be read"
		}
		if swaps == maxSwaps {
			return errContended
		}
		if changed {
			swap := &store.RosterSwap{Old: data, New: r.Encode(), Resync: resync != ""}
			if data, now, err = d.Store.Roster(ctx, swap); err != nil || !bytes.Equal(data, swap.New) {
				continue
			}
		}
		if resync != "" {
			d.Logger.Info("resyncing, because " + resync)
			d.Refresh()
		}
		d.roster, d.workers, d.generation, d.conveneAt = r, workers, generation, d.Clock().Add(conveneInterval)
		d.adopt(&report)
		return nil
	}
	return err
}

// claimable reports whether a watch has become ready for a claim since the last report.
func (d *DeclaredDriver) claimable() bool {
	return slices.ContainsFunc(d.watches, func(w *declaredWatch) bool { return w.canOffer() && !w.offered })
}

func (w *declaredWatch) canOffer() bool {
	return w.mapper != nil && w.source != nil && w.source.Listed()
}

// chooseMappers leaves each watch its mapper if it can, and otherwise picks the declarer with the fewest watches.
func (d *DeclaredDriver) chooseMappers(workers []*Worker) {
	load := map[Link]int{}
	for _, w := range d.watches {
		declarers := declarersOf(w.name, workers)
		i := slices.IndexFunc(declarers, func(other *Worker) bool { return w.mapper != nil && other.Link == w.mapper.Link })
		switch {
		case len(declarers) == 0:
			w.mapper = nil
			continue
		case i >= 0:
			w.mapper = declarers[i]
		default:
			w.mapper = slices.MinFunc(declarers, func(a, b *Worker) int { return load[a.Link] - load[b.Link] })
		}
		load[w.mapper.Link]++
	}
}

func declarersOf(watch string, workers []*Worker) (declarers []*Worker) {
	for _, w := range workers {
		if _, ok := w.Watches[watch]; ok {
			declarers = append(declarers, w)
		}
	}
	return declarers
}

// lists reports whether a roster contains a revision. A revision may map only if it does, because only the
// departure of a listed revision causes a resync. It can be missing if the store has lost the broker's last
// report.
func (d *DeclaredDriver) lists(stored, revision string) bool {
	if stored != d.seen {
		r, _ := roster.Parse([]byte(stored))
		d.seen, d.revisions = stored, r.Revisions
	}
	_, listed := d.revisions[revision]
	if !listed {
		d.conveneAt = d.Clock()
	}
	return listed
}

func (d *DeclaredDriver) report(workers []*Worker) roster.Report {
	r := roster.Report{Broker: d.Broker}
	revisions, parts, declared := map[string]bool{}, map[string]roster.Part{}, map[string]roster.Declaration{}
	for _, w := range workers {
		revisions[w.Revision] = revisions[w.Revision] || w.WantsResync
		r.Refusal = max(r.Refusal, w.Refusal)
		maps.Copy(declared, w.Watches)
		for name := range w.Watches {
			parts[name] = roster.Part{Declarers: parts[name].Declarers + 1}
		}
		if !slices.ContainsFunc(d.workers, func(known *Worker) bool { return known.Link == w.Link }) {
			r.Arrived = append(r.Arrived, w.Name)
		}
	}
	// The store may have lost the roster. A broker that closed its watches until a worker declared them
	// again would forget the objects that it has, and miss their deletes.
	for _, w := range d.watches {
		if _, ok := declared[w.name]; !ok && !w.abandoned {
			declared[w.name] = w.declaration
		}
	}
	for _, name := range slices.Sorted(maps.Keys(declared)) {
		r.Declared = append(r.Declared, declared[name])
	}
	for _, w := range d.watches {
		if part := w.part(parts[w.name].Declarers); part != (roster.Part{}) {
			parts[w.name] = part
		}
	}
	// Empty maps come back from the store as nil, and the two have to compare equal.
	if r.HasWorkers = len(workers) > 0 || d.Workers.Any(); len(revisions) > 0 {
		r.Revisions = revisions
	}
	if len(parts) > 0 {
		r.Parts = parts
	}
	return r
}

func (w *declaredWatch) part(declarers int) roster.Part {
	p := roster.Part{Declarers: declarers, SetAside: w.setAside()}
	if p.SetAside > 0 {
		p.Error = w.lastError
	}
	if w.source == nil || !w.source.Listed() || w.abandoned && declarers == 0 {
		return p
	}
	if w.mapper != nil {
		p.Mapper = w.mapper.Name
	}
	now := w.Clock()
	p.Working = w.working || w.task != nil && w.task.phase != opening || w.sweep != nil && len(w.sweep.aside.entries) > 0
	p.Waiting = w.claim != claimedHere && now.Sub(w.sharedFine) >= waitPatience && (w.source.Tracker.HasChanges() || w.resyncing())
	p.WantsMapper = declarers == 0 && (p.Waiting && !w.all.Working || w.hasPrivateWork() && now.Sub(w.privateFine) >= waitPatience)
	return p
}

// adopt makes the driver's watches those of the roster.
func (d *DeclaredDriver) adopt(report *roster.Report) {
	old := map[string]*declaredWatch{}
	for _, w := range d.watches {
		if old[w.name] = w; d.roster.Watches[w.name] == nil {
			w.close()
		}
	}
	d.watches = nil
	for _, name := range slices.Sorted(maps.Keys(d.roster.Watches)) {
		w, listed := old[name], d.roster.Watches[name]
		if w == nil {
			w = d.newWatch(name, listed.Declaration)
		}
		w.offered, w.abandoned, w.all, w.working = report.Parts[name].Mapper != "", listed.Abandoned(), d.roster.Sum(name), false
		switch listed.Claim {
		case "":
			w.claim = unclaimed
		case d.Broker:
			w.claim = claimedHere
		default:
			w.claim = claimedByAnotherBroker
		}
		d.watches = append(d.watches, w)
	}
	d.chooseMappers(d.workers)
	d.lendWorker()
}

// lendWorker asks a worker to reconnect elsewhere, if another broker holds changes that only it knows of and
// has no worker to map them.
func (d *DeclaredDriver) lendWorker() {
	for _, w := range d.watches {
		if w.all.WantsMapper && w.mapper != nil && !d.Clock().Before(d.nextMove) {
			// Choose the oldest worker. The newest may be the one that the other broker has just sent away.
			declarersOf(w.name, d.workers)[0].Move()
			d.nextMove = d.Clock().Add(moveInterval)
		}
	}
}
