package checkpoint

import (
	"time"

	"github.com/reconq/reconq/broker/internal/cache"
)

const (
	// probeInterval spaces the probes of a broker that stays behind, since each costs a request.
	probeInterval = 30 * time.Second
	// bookmarkPatience is how long a broker may lack a version that no change has. A cache refreshes a quiet
	// source's version at least every 150s, and hears of the result by the end of that watch.
	bookmarkPatience = 4 * time.Minute
)

// doubt is what a broker has skipped because of a checkpoint that it has not reached itself.
//
// Such a checkpoint usually means that another broker is faster. It can also be from before a restore of etcd:
// with the checkpoint at 900 and the cluster back at 500, every new change would wrongly count as stored. The
// doubt ends when the broker reaches the checkpoint, or when a probe of the cluster's current version shows
// which explanation is right.
type doubt struct {
	// skips are in the order in which they happened, so their checkpoints never fall.
	skips []skip
	// probed is how many of the first skips the probe under way will answer for.
	probed int
	// nextProbe is the earliest time for another probe.
	nextProbe time.Time
	// awaited is where the checkpoint stood at awaitedSince.
	awaited      string
	awaitedSince time.Time
}

type skip struct {
	checkpoint string
	// changes are those that were skipped and have an old state. A resync covers the others.
	changes []cache.Change
}

// add records that changes were skipped because the checkpoint had passed them. For a skipped list there are no
// changes.
func (d *doubt) add(checkpoint string, changes ...cache.Change) {
	if n := len(d.skips); n == d.probed || d.skips[n-1].checkpoint != checkpoint {
		d.skips = append(d.skips, skip{checkpoint: checkpoint})
	}
	last := &d.skips[len(d.skips)-1]
	for _, c := range changes {
		if c.Old != nil {
			last.changes = append(last.changes, c)
		}
	}
}

// reach ends the doubt about the checkpoints up to a version that the broker has read.
func (d *doubt) reach(read string) {
	n := 0
	for n < len(d.skips) && !before(read, d.skips[n].checkpoint) {
		n++
	}
	d.confirm(n)
}

func (d *doubt) confirm(n int) {
	clear(d.skips[:n])
	d.skips, d.probed = d.skips[n:], max(0, d.probed-n)
}

// overdue reports whether the broker has been behind one checkpoint for longer than bookmarks explain.
func (d *doubt) overdue(now time.Time, read, checkpoint string) bool {
	if !before(read, d.awaited) || before(checkpoint, d.awaited) {
		d.awaited, d.awaitedSince = checkpoint, now
	}
	return now.Sub(d.awaitedSince) >= bookmarkPatience
}

// release ends all doubt, and returns the changes that may not be stored after all.
func (d *doubt) release() (changes []cache.Change) {
	for _, s := range d.skips {
		changes = append(changes, s.changes...)
	}
	d.confirm(len(d.skips))
	return changes
}

// WantsProbe returns a checkpoint if the cluster should be asked for its current version,
// by a consistent read that begins now. Probed must follow before it is called again.
func (t *Tracker) WantsProbe(now time.Time) (checkpoint string, ok bool) {
	// A change that the store has and this broker lacks may be one that a restore has undone.
	suspect := t.doubt.overdue(now, t.read, t.stored.Version) || len(t.doubt.skips) > 0 || before(t.read, t.stored.Newest)
	if t.state != Following || !suspect || now.Before(t.doubt.nextProbe) {
		return "", false
	}
	t.doubt.probed, t.doubt.nextProbe = len(t.doubt.skips), now.Add(probeInterval)
	return t.stored.Version, true
}

// Probed takes the cluster's answer, which is empty if the probe failed.
func (t *Tracker) Probed(checkpoint, current string) {
	switch {
	case current == "":
		t.doubt.nextProbe = time.Time{}
	case before(current, checkpoint):
		// The broker's own list may be older than the answer, and may be what closes the gap.
		t.restore.disproved, t.restore.foundAt = checkpoint, older(t.read, current)
	default:
		t.doubt.confirm(t.doubt.probed)
	}
	t.doubt.probed = 0
}
