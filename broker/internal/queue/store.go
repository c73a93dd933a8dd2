package queue

import (
	"bytes"
	"context"
	"errors"
	"time"
)

// The errors that stores return. Any other means that the store could not be
// reached, and that the call may or may not have been applied.
var (
	// ErrNoQueue says that the store does not hold the queue.
	ErrNoQueue = errors.New("no such queue")
	// ErrFull says that new keys would take a queue past its MaxKeys.
	ErrFull = errors.New("queue is full")
	// ErrOutOfMemory says that the store takes no events until it has drained.
	ErrOutOfMemory = errors.New("store is out of memory")
	// ErrNewerFormat says that a later release wrote the queue.
	ErrNewerFormat = errors.New("queue is stored in a newer format")
	// ErrSpecChanged says that another spec is in force than the caller's.
	ErrSpecChanged = errors.New("another spec is in force")
	// ErrForbidden says that the store does not let this broker tail a queue.
	ErrForbidden = errors.New("the store forbids it to this broker")
)

// Store holds queues. Many brokers can share one.
type Store interface {
	// Queue returns a handle on a queue, which need not exist yet. It does no I/O.
	Queue(name string) Queue
	// Names lists the queues that were configured and not removed, in order.
	Names(ctx context.Context) ([]string, error)
	// Subscribe pokes wake, without blocking, when an Exchange with the queue may
	// have become worthwhile. It is a hint, and can be lost.
	Subscribe(name string, wake chan<- struct{}) (cancel func())
	Ping(ctx context.Context) error
	Close() error
}

// Queue is one queue in a store. It is safe for concurrent use, and each call is
// atomic unless it says otherwise.
type Queue interface {
	Progress

	// Configure offers a spec, and returns the one in force. A spec without a
	// Revision was just loaded: from a file it wins, and from a resource it wins
	// only over the one that it Replaces. One with a Revision was in force before,
	// and wins only over an older one. From then on the handle puts the spec back
	// by itself should the store lose it.
	Configure(ctx context.Context, spec Spec) (InForce, error)
	// Report says that a broker serves the queue. It is repeated within ReportTTL.
	// It returns the revision of the spec in force.
	Report(ctx context.Context, broker string, workers []byte) (revision int64, err error)
	// Leave takes back a broker's report.
	Leave(ctx context.Context, broker string) error
	// Reports returns what each broker that serves the queue last reported.
	Reports(ctx context.Context) (map[string][]byte, error)

	// Enqueue accepts any number of events, BatchSize at a time. After ErrFull
	// nothing has changed.
	Enqueue(ctx context.Context, events []Event, versions []ReadVersion) error
	// Exchange renews, settles, applies what time has brought, and leases, in that
	// order.
	Exchange(ctx context.Context, x Exchange) (Exchanged, error)

	// Retry and Drop apply to up to BatchSize keys, and return the state that each
	// was in.
	Retry(ctx context.Context, keys []string) ([]State, error)
	Drop(ctx context.Context, keys []string) ([]State, error)
	// Purge drops up to BatchSize keys that are not leased, and says how many.
	Purge(ctx context.Context) (int, error)
	SetPaused(ctx context.Context, paused bool) error
	// Remove deletes a queue that no broker serves, if it has been so for its
	// ParkedTTL, or if ifEmpty is set and it owes no run. It reports whether the
	// queue is gone.
	Remove(ctx context.Context, ifEmpty bool) (bool, error)

	// Get returns a key's record, which is zero for an unknown key, and the time.
	Get(ctx context.Context, key string) (Record, Time, error)
	// List returns up to limit keys of one state, which is not Absent.
	List(ctx context.Context, state State, after Cursor, limit int) (Page, error)
	Stats(ctx context.Context) (Stats, error)
	// Spec returns the spec in force.
	Spec(ctx context.Context) (InForce, error)
	// Tail gives listener what all brokers do to the queue's keys, until ctx ends or
	// it returns another error. The first call is empty; whatever happens after it is
	// given or counted as lost. From then on it outlasts an outage.
	Tail(ctx context.Context, listener Listener) error
}

// ReportTTL is how long a broker's report counts.
const ReportTTL = 15 * time.Second

// Spec is a manifest as a store keeps it.
type Spec struct {
	InForce
	// Replaces is the revision that a resource's spec was found to outrank.
	Replaces int64
	// Rules is a digest of what maps events to keys. A change to it starts a resync.
	Rules        string
	Policy       Policy
	ResyncPeriod time.Duration
}

// InForce identifies a spec, and carries it to other brokers.
type InForce struct {
	// Revision is the store's time when the spec was first offered.
	Revision int64
	// Manifest means nothing to the store, except that equal ones of one Origin
	// are one spec.
	Manifest []byte
	Origin   Origin
}

// Same reports whether two are one spec, whatever their revisions.
func (f InForce) Same(other InForce) bool {
	return f.Origin == other.Origin && bytes.Equal(f.Manifest, other.Manifest)
}

// Origin is the state of the resource that a spec came from. It is zero for a file.
type Origin struct {
	UID        string
	Generation int64
}

// IsFile reports whether the spec came from a file.
func (o Origin) IsFile() bool { return o.UID == "" }

// Renewal extends a lease.
type Renewal struct {
	Key   string
	Token uint64
}

// Exchange is what a broker's workers said and want. Each list holds at most
// BatchSize items.
type Exchange struct {
	Renewals []Renewal
	Outcomes []Outcome
	// Versions are the writes that the outcomes reported.
	Versions []ReadVersion
	// Takers names a holder for each key that is wanted.
	Takers []string
}

// Exchanged answers an Exchange.
type Exchanged struct {
	// Renewed, Settled and Deliveries follow Renewals, Outcomes and Takers. Only
	// Deliveries can be shorter.
	Renewed    []Term
	Settled    []bool
	Deliveries []Delivery
	// Ran follows Outcomes too. It is the age of each lease that was settled, or zero.
	Ran []time.Duration
	// Versions is set, in order of resource, when there are deliveries.
	Versions []ReadVersion
	Paused   bool
	Now      Time
	// WakeAt is when time alone may next change something, or zero for never. It
	// can be early, but not late.
	WakeAt Time
}

// Cursor is a position in a listing. The zero Cursor is its start.
type Cursor struct {
	Score int64
	Key   string
}

// Entry is a listed key.
type Entry struct {
	Cursor
	Record Record
}

// Page is part of a listing.
type Page struct {
	Entries []Entry
	Now     Time
}

// Stats describes a queue.
type Stats struct {
	Waiting, Ready, Parked int
	Usage
	// Records also counts absent keys that are kept a while.
	Records int
	// OldestReady is since when the first key of any band has been ready.
	OldestReady Time
	// RetryReady says that some ready key is a retry.
	RetryReady bool
	Totals     Totals
	Paused     bool
	Resyncing  bool
	Now        Time
}

// Totals count what has happened to a queue.
type Totals struct {
	Events, Merged, Leases, Acks, Nacks, Releases, Expiries int64
}
