// Package store says what a store of queues must do, in one small interface for each
// kind of caller. Packages memstore and redisstore implement them, and storetest checks that.
//
// Every method is safe for concurrent use, and atomic unless it says otherwise. Package
// queue lists the errors.
package store

import (
	"context"
	"time"

	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/resync"
)

// Store holds queues. Many brokers can share one.
type Store interface {
	Hints
	// Queue returns a handle on a queue, which need not exist yet. It does no I/O.
	Queue(name string) Queue
	// Names lists the queues that were configured and not removed, in order.
	Names(ctx context.Context) ([]string, error)
	Ping(ctx context.Context) error
	Close() error
}

// Hints tells a dispatcher when to look for work.
type Hints interface {
	// Subscribe pokes wake, without blocking, when an Exchange with the queue may
	// have become worthwhile, or its spec has changed. A store that knows that it may have
	// missed a hint gives one anyway. Still, one can be lost.
	Subscribe(name string, wake chan<- struct{}) (cancel func())
}

// Queue is one queue in a store. Callers take only the part of it that they need.
type Queue interface {
	Keys
	Groups
	History
	Upkeep
	Checkpoints
	Rosters
	Specs
	Members
	Steering
	Inspection
}

// Keys accepts events, leases keys to workers, and takes their outcomes.
type Keys interface {
	// Enqueue accepts any number of events, BatchSize at a time. After ErrFull
	// nothing has changed.
	Enqueue(ctx context.Context, events []queue.Event, versions []queue.ReadVersion) error
	// Exchange renews and settles leases, expires others, makes due keys ready, accepts
	// events, and leases, in that order.
	Exchange(ctx context.Context, x queue.Exchange) (queue.Exchanged, error)
	// ApplyAndExchange is Apply in one step with an exchange that has no events of its own. If
	// Apply would refuse the batch with an error, neither is done.
	ApplyAndExchange(ctx context.Context, b checkpoint.Batch, x queue.Exchange) (checkpoint.Applied, queue.Exchanged, error)
}

// Groups is what can be done to the groups of a queue's keys.
type Groups interface {
	// Regroup moves up to BatchSize keys to other groups, and asks for no run. It leaves absent keys alone.
	Regroup(ctx context.Context, members []queue.Membership) error
	// Hold is queue.Group.Hold. It returns the group as it was before, and as it is after.
	Hold(ctx context.Context, group string, d time.Duration, reason string) (queue.GroupPage, error)
	// ListGroups returns up to limit groups that are not open, by state and name, and then the named ones.
	ListGroups(ctx context.Context, limit int, names []string) (queue.GroupPage, error)
}

// History keeps an entry for each key that has run lately. It is best effort: a store that lacks
// room removes the entries, and then fails each write with ErrOutOfMemory for a while.
type History interface {
	// ReadHistory returns the entries of up to BatchSize keys, in their order.
	ReadHistory(ctx context.Context, keys []string) (queue.HistoryPage, error)
	// BusiestHistory returns the entries of up to limit keys that loop, and of up to limit with the most heat.
	BusiestHistory(ctx context.Context, limit int) (queue.HistoryPage, error)
	// WriteHistory returns the keys whose entries had another revision than expected, and were left alone. To stay
	// within MaxSize it removes the entries that were written longest ago, or all if that would be over 2×BatchSize.
	WriteHistory(ctx context.Context, w queue.HistoryWrite) (stale []string, err error)
}

// Upkeep checks, repairs and reindexes a queue. Any number of brokers can share it.
type Upkeep interface {
	// Maintain checks that the store has lost no part of the queue, and makes some progress
	// with repairing it, or with reindexing it for a new spec.
	Maintain(ctx context.Context) (queue.Upkeep, error)
}

// Checkpoints records how far a queue has processed the cluster's changes. A checkpoint moves in the same
// atomic step as the keys are stored. So if a store loses its latest writes, as in a failover, the checkpoint
// goes back with the keys, and brokers store those changes again.
type Checkpoints interface {
	// Apply accepts a batch of cluster events. MaxKeys does not apply.
	Apply(ctx context.Context, b checkpoint.Batch) (checkpoint.Applied, error)
	// Positions returns every checkpoint, and the resync under way. It also records which
	// checkpoints the caller uses, expires those that nobody has, and starts a resync
	// whose time has come.
	Positions(ctx context.Context, inUse []string) (Positions, error)
	// Forget drops a checkpoint, if the request's conditions hold.
	Forget(ctx context.Context, f checkpoint.Forget) error
	// ContinueResync applies a chunk, if it continues the resync under way. It
	// returns where that then stands.
	ContinueResync(ctx context.Context, c resync.Chunk) (resync.Progress, checkpoint.Verdict, error)
}

// Positions is where a queue stands.
type Positions struct {
	// Checkpoints are by the names of their sources.
	Checkpoints map[string]checkpoint.Use
	Resync      resync.Progress
	// LatestResync is the ID of the latest resync that started, or zero if none has.
	LatestResync int64
}

// Rosters keeps what package roster says about a queue's declared watches. To a store that is only bytes.
type Rosters interface {
	// Roster replaces the roster with swap.New, if swap is not nil and the stored roster equals swap.Old. It
	// returns the roster after that, which is empty if there is none, and the store's time.
	Roster(ctx context.Context, swap *RosterSwap) ([]byte, queue.Time, error)
}

// RosterSwap replaces a queue's roster.
type RosterSwap struct {
	Old, New []byte
	// Resync starts a resync in the same step.
	Resync bool
}

// Specs is how brokers agree on the spec that a queue runs by.
type Specs interface {
	// Configure offers a spec, and returns the one in force. A spec without a Revision was just loaded. If it
	// came from a file, it wins. If it came from a resource, it wins only over the revision in Replaces. A spec
	// with a Revision was in force before, and wins only over an older one. Afterwards the handle restores the
	// spec by itself if the store loses it.
	//
	// An offer with a Cluster sets the queue's cluster, whether or not its spec wins. If the queue already has
	// a cluster that is neither Cluster nor ReplacesCluster, the offer fails with ErrOtherCluster and changes
	// nothing. If the offer replaces the cluster and Moves is set, its spec wins, the checkpoints, read
	// versions and reports are dropped, and a resync starts.
	//
	// The queue is in the format that the spec in force needs. A spec that needs format 2
	// does not win, not even in a move, while queue.ServedTimes has a wait left: it is Deferred.
	// Going back to format 1 drops the roster, and is complete once Maintain has reindexed the keys.
	Configure(ctx context.Context, spec queue.Spec) (queue.InForce, error)
	// Spec returns the spec in force.
	Spec(ctx context.Context) (queue.InForce, error)
}

// Members is how brokers learn of each other.
type Members interface {
	// Report says that a broker serves the queue, and must be repeated within ReportTTL. It returns the
	// revision of the spec in force. If the handle has offered a Cluster, Report restores it to a queue that
	// has none, and fails with ErrOtherCluster if the queue has another. The wait for format 2 counts down only
	// in Report and Configure.
	Report(ctx context.Context, broker string, workers []byte) (revision int64, err error)
	// Leave takes back a broker's report. The handle no longer puts its spec back.
	Leave(ctx context.Context, broker string) error
	// Reports returns what each broker that serves the queue last reported.
	Reports(ctx context.Context) (map[string][]byte, error)
}

// ReportTTL is how long a broker's report counts.
const ReportTTL = 15 * time.Second

// Steering is what an administrator can do to a queue.
type Steering interface {
	// Retry, Drop and Cancel apply to up to BatchSize keys, and return the state that each
	// was in.
	Cancel(ctx context.Context, keys []string) ([]queue.State, error)
	Retry(ctx context.Context, keys []string) ([]queue.State, error)
	Drop(ctx context.Context, keys []string) ([]queue.State, error)
	// Purge drops up to BatchSize keys that are not leased, and says how many.
	Purge(ctx context.Context) (int, error)
	// StartResync starts a resync, in place of any that is under way.
	StartResync(ctx context.Context) error
	SetPaused(ctx context.Context, paused bool) error
	// Remove deletes a queue that no broker serves. The queue must also have been unserved for both its
	// ParkedTTL and queue.MinAbandoned, unless ifEmpty is set and it has no keys. Remove reports whether the
	// queue is gone.
	Remove(ctx context.Context, ifEmpty bool) (bool, error)
}

// Inspection shows a queue and changes nothing.
type Inspection interface {
	// Get returns a key's record, which is zero for an unknown key, and the time.
	Get(ctx context.Context, key string) (queue.Record, queue.Time, error)
	// List returns up to limit keys of one state, which is not Absent.
	List(ctx context.Context, state queue.State, after queue.Cursor, limit int) (queue.Page, error)
	Stats(ctx context.Context) (queue.Stats, error)
	// Tail passes to listener what all brokers do to the queue's keys, until ctx ends or it fails. The first
	// call of listener is empty. Every activity after that call is either passed on or counted as lost, and
	// Tail keeps going through an outage of the store.
	Tail(ctx context.Context, listener queue.Listener) error
}
