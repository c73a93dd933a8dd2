package simulation

import (
	"strconv"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/checkpoint"
)

// Plant is a fault that is put in on purpose, to show that the simulator can find it. Each
// defeats one safeguard from outside, so the real code has no switch for it.
type Plant string

// The faults that can be planted.
const (
	NoPlant Plant = ""
	// PerObjectVersions makes a cache drop a watch event whose version is not the highest yet.
	PerObjectVersions Plant = "per-object-versions"
	// HeldDelete hides from brokers that a gap has jumped over changes.
	HeldDelete Plant = "held-delete"
	// OneBroker404 lets a broker that lacks a kind drop a checkpoint that others use.
	OneBroker404 Plant = "one-broker-404"
	// LookupsUnchecked lets the store take what a lagging index has mapped.
	LookupsUnchecked Plant = "lookups-unchecked"
	// LostWritesUnnoticed lets a batch continue from beyond the checkpoint.
	LostWritesUnnoticed Plant = "lost-writes-unnoticed"
	// GapWithoutResync closes gaps with no resync.
	GapWithoutResync Plant = "gap-without-resync"
	// ProbesUnanswered leaves a checkpoint from before a restore in place.
	ProbesUnanswered Plant = "probes-unanswered"
	// LeftoversDropped forgets what a feed held when its rules changed.
	LeftoversDropped Plant = "leftovers-dropped"
	// CheckpointIgnored makes a broker list the newest state, although the history is there.
	CheckpointIgnored Plant = "checkpoint-ignored"
	// ListNotCompared hides from a broker how a new list differs from what its cache had.
	ListNotCompared Plant = "list-not-compared"
	// MappedBeforeRaising lets a worker map a change before its read version is raised.
	MappedBeforeRaising Plant = "mapped-before-raising"
	// LostKeysUnnoticed lets a task go on although the store has lost its earlier batches.
	LostKeysUnnoticed Plant = "lost-keys-unnoticed"
	// ReleaseWithoutResync takes the resync from the end of a revision or of a declared watch.
	ReleaseWithoutResync Plant = "release-without-resync"
	// FailureWithoutResync lets the checkpoint pass a change that is set aside, with no resync.
	FailureWithoutResync Plant = "failure-without-resync"
	// WorkersNeverMove leaves a broker without a mapper for the changes that only it has.
	WorkersNeverMove Plant = "workers-never-move"
)

// Plants lists those that a search of schedules finds.
var Plants = []Plant{
	PerObjectVersions, HeldDelete, OneBroker404, LookupsUnchecked, LostWritesUnnoticed, GapWithoutResync, ProbesUnanswered, LeftoversDropped, CheckpointIgnored,
	ListNotCompared, MappedBeforeRaising, ReleaseWithoutResync, FailureWithoutResync, WorkersNeverMove,
}

// afterWatchEvent can take back the change that a cache has just received.
func (p Plant) afterWatchEvent(r *simulatedReader, written *object) {
	if p != PerObjectVersions || written == nil {
		return
	}
	version, _ := strconv.Atoi(written.Version)
	if r.unordered && version <= r.highest && r.unread == len(r.received)-1 {
		r.seen, r.unread = r.last().objects, len(r.received)
	}
	r.highest = max(r.highest, version)
}

func (p Plant) spoilUpdate(u *cache.Update) {
	if p == ListNotCompared && u.Listed {
		u.Changes = nil
	}
}

func (p Plant) spoilBatch(b *checkpoint.Batch) {
	switch {
	case p == LookupsUnchecked:
		b.Lookups = nil
	case p == LostWritesUnnoticed && !b.Gap:
		b.From = ""
	case p == GapWithoutResync && b.Gap && b.From != "":
		b.Resync, b.Events, b.Pass = checkpoint.NoResync, nil, checkpoint.Pass{}
	case p == MappedBeforeRaising && b.Opens:
		b.Versions = nil
	case p == LostKeysUnnoticed && b.Pass.Private != "":
		b.Pass.After = ""
	case p == FailureWithoutResync && b.Resync == checkpoint.ResyncSoon:
		b.Resync = checkpoint.NoResync
	}
}

func (p Plant) spoilProgress(progress *checkpoint.Progress) {
	if p == HeldDelete {
		progress.GapEnd = ""
	}
}

func (p Plant) spoilUse(use *checkpoint.Use) {
	if p.spoilProgress(&use.Progress); p == OneBroker404 {
		use.Unused = checkpoint.LongGrace
	}
}

func (p Plant) spoilForget(f *checkpoint.Forget) {
	if p == OneBroker404 {
		f.UnusedFor = 0
	}
}
