package checkpoint

import (
	"slices"
	"time"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/queue"
)

// Followed says what a Tracker follows.
type Followed struct {
	// Name is the checkpoint's, and Resource that of the read version, as in "deployments.apps".
	Name, Resource string
	// BatchSize bounds the events of a batch, and the changes that are read ahead.
	BatchSize int
}

// Tracker is one broker's end of the protocol, for one source. Its driver tells it what the
// source and the store have said, and does what it wants done. A call to the store that fails
// need not be reported, since every request can be repeated. It belongs to one goroutine.
type Tracker struct {
	Followed
	state TrackerState

	// stored is the checkpoint as the store last reported it.
	stored Progress
	// read is the version of the latest update from the source.
	read string
	// settled is the checkpoint from which this broker can continue.
	//   - Following: all changes up to it have left the backlog, and those above it up to read
	//     are in backlog.ordered. It is at most read, and at most stored.Version.
	//   - Listing: it is the checkpoint that the source was asked for.
	//   - Gap: it is stored.Version, and below read.
	settled string
	// restore is what this broker knows of a restore of etcd.
	restore restore

	// count is the store's last count of unordered batches, or empty if it has none. disorderly says that this
	// broker has itself seen unordered versions from the source, and has not merely learned of them from that
	// count.
	count      string
	disorderly bool

	// backlog.ordered and doubt are empty unless the state is Following.
	backlog backlog
	doubt   doubt
	// list is what the gap has to store, and nil outside Gap, Restored and UnorderedGap.
	list *list

	// plan is the work that is being sent, or nil.
	plan *plan
	// joining is the To of another broker's pass, which the next plan should share, or empty.
	joining string
	pause   pause
}

// list is the part of a listed update that closes a gap.
type list struct {
	// changed are the objects that are known to have changed in the gap, without old states.
	changed []cache.Change
	// newest is the highest version of any listed object.
	newest string
}

// Leftovers are the changes that a tracker could not store before it ended, and what it knew of a restore.
type Leftovers struct {
	unordered, missed []cache.Change
	restoreFoundAt    string
}

// NewTracker starts to follow a source, and takes on what an earlier tracker of it left over.
func NewTracker(s Followed, left Leftovers) *Tracker {
	return &Tracker{Followed: s, backlog: backlog{unordered: left.unordered, missed: left.missed}, restore: restore{foundAt: left.restoreFoundAt}}
}

// End returns the changes that the source's next tracker has to store, in case no replay brings them again. The
// driver must first pass all of the source's unread updates to Read.
func (t *Tracker) End() Leftovers {
	t.abandonOrder(Starting)
	return Leftovers{t.backlog.unordered, t.backlog.missed, t.restore.foundAt}
}

// State returns the tracker's state.
func (t *Tracker) State() TrackerState { return t.state }

// Checkpoint returns the checkpoint as the store last reported it.
func (t *Tracker) Checkpoint() string { return t.stored.Version }

// ReadTo returns the version of the latest update that was read.
func (t *Tracker) ReadTo() string { return t.read }

// InUse returns the checkpoints that the store has to keep for this source. Only a broker that sees unordered
// versions itself keeps the count in use, so one faulty answer from an API server does not make the source
// unordered for ever.
func (t *Tracker) InUse() []string {
	if t.disorderly {
		return []string{t.Name, CountName(t.Name)}
	}
	return []string{t.Name}
}

// Lookups returns the positions for the store to check when a batch was mapped with this source's index. The
// index must have received every update that was read.
func (t *Tracker) Lookups() []Position {
	switch t.state {
	case Following, Gap:
		return []Position{{t.Name, t.read}}
	case Unordered, UnorderedGap:
		// Each broker stores each change, so a slow one makes up for its own lag.
		return nil
	}
	// The index is empty, or may be from before a restore, so it is behind whatever the store has.
	return []Position{{Source: t.Name}, {Source: CountName(t.Name)}}
}

// HasChanges reports whether the store lacks anything but a bookmark.
func (t *Tracker) HasChanges() bool { return t.backlog.size() > 0 || t.list != nil }

// HasWork reports whether there is anything to store.
func (t *Tracker) HasWork() bool {
	return t.HasChanges() || (t.state == Following && t.settled != t.read)
}

// Room returns how many more changes should be read now.
func (t *Tracker) Room() int {
	switch t.state {
	case Listing:
		return t.BatchSize
	case Following, Unordered:
		// Changes that are waiting for this source's own index to catch up must not count against the room.
		// Otherwise reading would stop, and the index could never catch up.
		waiting := len(t.backlog.ordered)
		if t.state == Unordered || !before(t.read, t.stored.Newest) {
			waiting += len(t.backlog.unordered)
		}
		return max(0, t.BatchSize-waiting)
	}
	return 0
}

// Rewind ends the state Rewinding, and returns the checkpoint to read the source from. The
// driver must first give Read all that the source has, whatever Room says, since the
// history that holds it may be gone.
func (t *Tracker) Rewind() (from string) {
	t.state, t.settled = Listing, t.stored.Version
	return t.settled
}

// Observe takes the source's checkpoint and its count, from one look at the store.
func (t *Tracker) Observe(now time.Time, checkpoint Progress, count string) {
	t.observeCount(count)
	t.observe(now, checkpoint)
}

func (t *Tracker) observeCount(count string) {
	lost := before(count, t.count)
	t.count = count
	switch {
	case t.state.unordered() && count == "" && !t.disorderly:
		t.abandonOrder(Rewinding)
	case t.state == Unordered && lost, (t.state == Following || t.state == Gap) && count != "":
		t.distrustOrder()
	}
}

func (t *Tracker) observe(now time.Time, checkpoint Progress) {
	// Whatever was skipped for the old checkpoint is not certain to be stored any more.
	if before(checkpoint.Version, t.stored.Version) || checkpoint.GapEnd != t.stored.GapEnd {
		t.backlog.miss(t.doubt.release()...)
		// Lost writes can leave, or bring back, a checkpoint from before a restore of etcd. If they also
		// took the changes that the restore has undone, nothing else would lead to a probe.
		if t.state == Following && before(t.read, checkpoint.Version) {
			t.doubt.add(checkpoint.Version)
		}
	}
	t.restore.observe(checkpoint)
	t.stored = checkpoint
	switch t.state {
	case Starting:
		t.state = Rewinding
	case Listing, Following:
		if before(checkpoint.Version, t.settled) {
			t.abandonOrder(Rewinding)
		} else if t.state == Following {
			t.settle(now)
		}
	case Gap:
		t.checkListForGap()
	}
}

// Read takes the source's next update.
func (t *Tracker) Read(now time.Time, u *cache.Update) {
	t.read, t.disorderly = u.Version, !queue.Ordered(u.Version)
	if u.Listed {
		t.readList(u)
		return
	}
	if t.state == Following && t.disorderly {
		t.distrustOrder()
	}
	if t.state.unordered() {
		t.backlog.unordered = append(t.backlog.unordered, u.Changes...)
		return
	}
	t.backlog.add(u.Changes)
	if t.state == Following {
		t.settle(now)
	} else {
		t.backlog.abandonOrder()
	}
}

func (t *Tracker) readList(u *cache.Update) {
	was := t.state
	t.abandonOrder(Gap)
	t.backlog.miss(u.Changes...)
	t.list, t.doubt.nextProbe = &list{}, time.Time{}

	if t.disorderly || t.count != "" {
		t.state = UnorderedGap
		for _, c := range u.Changes {
			if c.New != nil {
				t.list.changed = append(t.list.changed, cache.Change{New: c.New, Version: u.Version})
			}
		}
		return
	}
	for _, o := range u.Objects {
		if queue.Ordered(o.Version) && before(t.list.newest, o.Version) {
			t.list.newest = o.Version
		}
	}
	switch {
	case u.Restored:
		t.state, t.restore.foundAt = Restored, u.Version
		// Workers must not be told to wait for versions that no longer exist.
		for i := range t.backlog.missed {
			t.backlog.missed[i].Version = u.Version
		}
	case was == Rewinding:
		t.abandonOrder(Rewinding)
	default:
		if t.checkListForGap(); t.state == Gap && t.settled != "" {
			for _, o := range u.Objects {
				if !queue.Ordered(o.Version) || before(t.settled, o.Version) {
					t.list.changed = append(t.list.changed, cache.Change{New: o, Version: u.Version})
				}
			}
		}
	}
}

// checkListForGap decides whether the latest list still leaves a gap.
func (t *Tracker) checkListForGap() {
	switch {
	case !before(t.stored.Version, t.read):
		// The changes that follow lead up to the checkpoint, and on from it.
		t.abandonOrder(Following)
		t.settled = t.read
		if before(t.read, t.stored.Version) {
			t.doubt.add(t.stored.Version)
		}
	case t.stored.Version != t.settled:
		// The checkpoint has moved, and the history may reach back to where it is now.
		t.abandonOrder(Rewinding)
	}
}

// settle takes the changes that the checkpoint has passed out of the backlog.
func (t *Tracker) settle(now time.Time) {
	t.doubt.reach(t.read)
	reached := t.stored.Version
	if before(t.read, reached) {
		reached = t.read
	}
	if reached == t.settled {
		return
	}
	passed, inGap := t.backlog.upTo(reached), len(t.backlog.upTo(t.stored.GapEnd))
	t.backlog.miss(passed[:inGap]...)
	if len(passed) > 0 && before(t.read, t.stored.Version) {
		t.doubt.add(t.stored.Version, passed[inGap:]...)
	}
	t.backlog.ordered, t.settled, t.joining, t.pause.checked = dropFirst(t.backlog.ordered, len(passed)), reached, "", 0
	// A plan that ends after the checkpoint is kept, since the store skips the events that it already has.
	if t.plan != nil && t.plan.work == orderedWork && !before(reached, t.plan.batch.To) {
		t.pause.begin(now, t.plan)
		t.plan = nil
	}
}

// abandonOrder enters a state in which the changes that were read no longer continue
// from the checkpoint.
func (t *Tracker) abandonOrder(next TrackerState) {
	t.backlog.miss(t.doubt.release()...)
	t.backlog.abandonOrder()
	t.state, t.list, t.joining, t.pause = next, nil, "", pause{}
	if t.plan != nil && t.plan.work != unorderedWork {
		t.plan = nil
	}
}

// distrustOrder makes every change from now on an unordered one. The checkpoint may have
// hidden earlier ones, so a resync is due.
func (t *Tracker) distrustOrder() {
	t.backlog.unordered = slices.Concat(t.backlog.unordered, t.backlog.ordered)
	t.backlog.ordered = nil
	changed := t.list
	t.abandonOrder(UnorderedGap)
	if t.list = changed; changed == nil {
		t.list = &list{}
	}
}
