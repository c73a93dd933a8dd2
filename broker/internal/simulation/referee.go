package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/queue"
)

// keySet has a bit for each position in objectNames.
type keySet uint8

func keyOf(key string) int { return slices.Index(objectNames[:], strings.TrimPrefix(key, "n/")) }

func kindOf(source string) int {
	source, _, _ = strings.Cut(strings.TrimPrefix(source, "v1/"), "#")
	return slices.Index(kindNames[:], source)
}

// referee judges a schedule from what happens to the cluster and the store. It does not
// look inside a broker. Its times are numbers of steps.
type referee struct {
	world  *world
	clock  int
	broken error

	// owed are the runs that changes have asked for, and that have not happened since.
	owed []debt
	// lastGap is when a gap was last closed or a checkpoint dropped, and lastDisturbance when
	// anything last happened that may repeat the events of earlier changes.
	lastGap, lastDisturbance int
	// sitesWithdrawn says that some broker has lacked the `for` kind.
	sitesWithdrawn bool

	// written is when each version was written, and stored has the events that were stored.
	written map[string]int
	stored  map[storedEvent]bool
	kinds   [kindCount]kindRecord

	// lastRead is the oldest that each key's last run can have read. released says that a worker has changed its release.
	lastRead [objectsPerKind]inputs
	released bool
}

type storedEvent struct{ key, version string }

// kindRecord is what justifies a kind's gaps.
type kindRecord struct {
	// denied says that an API server has refused some of its history.
	denied bool
	// watched is when a broker that watches it last spoke to the store.
	watched time.Time
	// passMoved is when the pass under way last moved. It is zero if there is none.
	passMoved time.Time
	// mappedOn has the bit of the broker that last stored a task for it.
	mappedOn uint8
}

// debt is a run that a change asks for.
type debt struct {
	key, at, kind, name int
	// old is set if the key follows from the object's old state alone, as when it is deleted.
	// witnesses has a bit for each live broker that has seen the object leave that state.
	old       *object
	witnesses uint8
	// asideOn has a bit for each broker whose worker has failed on the object since, and
	// asideLost says that one of those has crashed, or that the store has lost its next try.
	asideOn   uint8
	asideLost bool
}

func newReferee(w *world) *referee {
	r := &referee{world: w, lastGap: -1, written: map[string]int{}, stored: map[storedEvent]bool{}}
	for key := range objectsPerKind {
		if r.resynced(key) {
			r.owed = append(r.owed, debt{key: key, name: key})
		}
	}
	return r
}

func (r *referee) fail(format string, args ...any) {
	if r.broken == nil {
		r.broken = fmt.Errorf(format, args...)
	}
}

// keysOf returns the keys of a state of an object.
func (r *referee) keysOf(c *contents, kind int, o *object) []int {
	switch s := r.world.scenario; {
	case o == nil || kind >= s.kinds || (kind == sites && !s.hasFor && !s.declared):
		return nil
	case kind == sites:
		return []int{o.name}
	default:
		return s.keys(c, kind, o)
	}
}

// resynced reports whether a resync would run a key now.
func (r *referee) resynced(key int) bool {
	now := &r.world.etcd.now().contents
	if r.world.scenario.hasFor {
		return now[sites][key] != nil
	}
	if r.world.scenario.declared {
		for kind := range now {
			if slices.ContainsFunc(now[kind][:], func(o *object) bool { return slices.Contains(r.keysOf(now, kind, o), key) }) {
				return true
			}
		}
		return false
	}
	return slices.ContainsFunc(slices.Concat(now[secrets][:], now[widgets][:]), func(o *object) bool { return o != nil && o.target == key })
}

// changed records the runs that are owed for a step's changes to the cluster.
func (r *referee) changed(before, after *contents) {
	if *before == *after {
		return
	}
	r.written[fmt.Sprint(r.world.etcd.now().version)] = r.clock
	for kind := range after {
		for name, now := range after[kind] {
			was := before[kind][name]
			if was == now {
				continue
			}
			keys := r.keysOf(after, kind, now)
			for _, key := range keys {
				// An object that returns to a key no longer owes it a run for having left.
				r.owed = slices.DeleteFunc(r.owed, func(d debt) bool { return d.old != nil && d.key == key && d.kind == kind && d.name == name })
				r.owed = append(r.owed, debt{key: key, at: r.clock, kind: kind, name: name})
			}
			for _, key := range r.keysOf(after, kind, was) {
				d := debt{key: key, at: r.clock, kind: kind, name: name}
				if !slices.Contains(keys, key) && (kind == sites || r.world.scenario.direct) {
					d.old = was
				}
				r.owed = append(r.owed, d)
			}
		}
	}
}

func (r *referee) ran(key int, versions []queue.ReadVersion) {
	view := r.world.etcd.oldestAllowed(versions)
	r.lastRead[key] = r.world.scenario.inputsOf(&view, key)
	r.owed = slices.DeleteFunc(r.owed, func(d debt) bool { return d.key == key })
}

// saw records that a broker was told of an object leaving a state, by a message that arrived in some step.
// A restore can bring a state back, and an earlier message says nothing of the object leaving it again.
func (r *referee) saw(broker int, old *object, arrived int) {
	for i := range r.owed {
		if r.owed[i].old == old && r.owed[i].at <= arrived {
			r.owed[i].witnesses |= 1 << broker
		}
	}
}

func (r *referee) crashed(broker int) {
	for i := range r.owed {
		d := &r.owed[i]
		d.witnesses &^= 1 << broker
		d.asideLost = d.asideLost || d.asideOn>>broker&1 == 1
	}
}

func (r *referee) handlerFailed(broker, kind, name int) {
	r.disturbed()
	for i := range r.owed {
		if d := &r.owed[i]; d.kind == kind && d.name == name {
			d.asideOn |= 1 << broker
		}
	}
}

// rosterResynced judges a resync that the roster asks for.
func (r *referee) rosterResynced() {
	if !r.released {
		r.fail("the roster asked for a resync, although all workers have had one revision")
	}
}

// closedWatch judges a running broker that stops watching a kind, and so would miss its deletes.
func (r *referee) closedWatch(broker, kind int) {
	if r.world.scenario.declared && !r.released {
		r.fail("%s closed its watch of %ss, although all workers have had one revision", brokerName(broker), kindNames[kind])
	}
}

// lost records that the store has lost a call, made in some step, with events for some keys.
// The brokers had done their part for those.
func (r *referee) lost(at int, keys keySet) {
	for i := range r.owed {
		if d := &r.owed[i]; d.at <= at && keys>>d.key&1 == 1 {
			d.old, d.witnesses, d.asideLost = nil, 0, d.asideOn != 0
		}
	}
	// The call may have been the one that said that a checkpoint is in use.
	for kind := range r.kinds {
		r.kinds[kind].watched = time.Time{}
	}
}

func (r *referee) disturbed() { r.lastDisturbance = r.clock }

func (r *referee) restored() {
	r.disturbed()
	for kind := range r.kinds {
		r.kinds[kind].denied = true
	}
}

func (r *referee) historyDenied(kind int) {
	r.kinds[kind].denied = true
	r.disturbed()
}

func (r *referee) withdrawn(kind int) {
	r.sitesWithdrawn = r.sitesWithdrawn || kind == sites
	r.disturbed()
}

func (r *referee) heartbeat(watched [kindCount]bool) {
	for kind := range watched {
		if watched[kind] {
			r.kinds[kind].watched = r.world.now
		}
	}
}

// dropped judges the end of a checkpoint.
func (r *referee) dropped(source string) {
	e, kind := r.world.etcd, kindOf(source)
	if since := r.world.now.Sub(r.kinds[kind].watched); since < checkpoint.ShortGrace && !e.restored && !e.unordered[kind] {
		r.fail("the checkpoint of %s was dropped %v after a broker had used it", source, since)
	}
	r.lastGap = r.clock
	r.disturbed()
}

// applied judges the answer to a batch, and returns the keys that it stored events for.
func (r *referee) applied(broker int, b *checkpoint.Batch, a *checkpoint.Applied) (keys keySet) {
	w := r.world
	if a.Verdict != checkpoint.Accepted {
		return 0
	}
	// When a claim moves, the old mapper's keys are stored beside the new one's.
	if b.Pass.Private != "" && b.Source != "" {
		k := &r.kinds[kindOf(b.Source)]
		if k.mappedOn&^(1<<broker) != 0 {
			r.disturbed()
		}
		k.mappedOn = 1 << broker
	}
	if isSweep := strings.HasSuffix(b.Source, "#resynced"); !isSweep && b.Source != "" && (a.Version != a.Previous || (b.Pass.More && queue.CompareVersions(a.Previous, b.To) < 0)) {
		r.moved(b, a)
	}
	for i := range b.Events {
		e := &b.Events[i]
		if !a.Took(b, e) {
			continue
		}
		keys |= 1 << keyOf(e.Key)
		switch id := (storedEvent{e.Key, e.Cause.Version}); {
		case b.Gap || w.etcd.unordered != [kindCount]bool{}:
		case b.Source == "":
			if r.lastDisturbance == 0 {
				r.fail("an event of %s was stored outside the checkpoint, although nothing had gone wrong", e.Key)
			}
		case r.stored[id] && r.written[id.version] > r.lastDisturbance:
			r.fail("the event of %s for version %s was stored twice", e.Key, id.version)
		default:
			r.stored[id] = true
		}
	}
	return keys
}

// moved judges a batch that moved a checkpoint or its pass.
func (r *referee) moved(b *checkpoint.Batch, a *checkpoint.Applied) {
	kind, now := kindOf(b.Source), r.world.now
	k := &r.kinds[kind]
	if b.Gap {
		if a.Previous != "" && !k.denied && !r.world.etcd.unordered[kind] {
			r.fail("%s was resynced, although its history was there", b.Source)
		}
		r.lastGap = r.clock
		r.disturbed()
	}
	// A pass that has stalled may be replaced by one that starts again.
	if !k.passMoved.IsZero() && now.Sub(k.passMoved) >= checkpoint.PassStall {
		r.disturbed()
	}
	if k.passMoved = (time.Time{}); b.Pass.More {
		k.passMoved = now
	}
}

// excused reports whether a run may be missing. That is so only for a key that no resync
// gives, whose change fell into a gap, and that no surviving broker had still to store.
func (r *referee) excused(d debt) bool {
	if r.resynced(d.key) {
		return false
	}
	// An event handler that looks up Sites does not find one that has since been deleted. That Site's run
	// is then left to its own delete.
	leftToLostDelete := func(other debt) bool {
		return other.asideLost && other.key == d.key && other.kind == sites && other.at > d.at && !r.world.scenario.direct
	}
	if d.asideLost || slices.ContainsFunc(r.owed, leftToLostDelete) {
		return true
	}
	// While there are no `for` objects, a broker that lacks their kind may map to nothing.
	if r.sitesWithdrawn && r.world.scenario.hasFor && d.kind != sites {
		return true
	}
	// A broker cannot map a change while its API server lacks the kind.
	for _, b := range r.world.running {
		if b.lacks[d.kind] {
			d.witnesses &^= 1 << b.id
		}
	}
	return r.lastGap >= d.at && d.witnesses == 0
}

func (r *referee) verdict() error {
	for _, d := range r.owed {
		if !r.excused(d) {
			r.fail("n/%s did not run after step %d changed %s %s", objectNames[d.key], d.at, kindNames[d.kind], objectNames[d.name])
		}
	}
	if r.world.scenario.declared {
		r.judgeViews()
	}
	return r.broken
}
