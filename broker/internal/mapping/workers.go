package mapping

import (
	"time"

	"github.com/reconq/reconq/broker/internal/activation"
	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/roster"
)

// Sharing is what a queue that shares objects needs besides its cluster and its store.
type Sharing struct {
	// Broker is this broker's name among those that share the store.
	Broker  string
	Workers Workers
}

// Workers gives access to one queue's workers on one broker. No method blocks.
type Workers interface {
	// Mappers returns the workers that can map, oldest first, and a number that changes when they do.
	Mappers() (mappers []*Worker, generation uint64)
	// Any reports whether the queue has workers of any kind.
	Any() bool
	// Tell passes on the status of each declared watch, by name, and takes over the map.
	Tell(statuses map[string]WatchStatus)
}

// Worker is one stream of a worker that has declared watches. It never changes.
type Worker struct {
	Link
	Name, Revision string
	// WantsResync asks for a resync when another revision has left.
	WantsResync bool
	// Watches are those that it may see, by name.
	Watches map[string]roster.Declaration
	// Refusal says why it may not see some other watch that it has declared.
	Refusal string
}

// Link is the connection to a worker. Two Workers with equal links are the same stream.
type Link interface {
	// Send asks the worker to map a watch's changes. It may send only the first few of them.
	Send(watch string, changes []WorkerChange, versions []queue.ReadVersion) Call
	// Move asks the worker to connect to another broker.
	Move()
}

// Call is a batch that a worker has been sent.
type Call interface {
	// Results returns what came of the next changes, each once. A call can end before all have a result.
	Results() (results []ChangeResult, ended bool)
	// Stored tells the worker that the keys are in the store, and Dropped that they will not be.
	Stored()
	Dropped()
}

// WorkerChange is a change as a worker gets it.
type WorkerChange struct {
	cache.Change
	Origin ChangeOrigin
	// effect is that of the trigger that matched, if any did.
	effect queue.Event
	// described is the cause of its events, once it has had one.
	described queue.Cause
}

// ChangeOrigin says how a change became known.
type ChangeOrigin uint8

// The origins.
const (
	Watched ChangeOrigin = iota
	// Listed is a change that was found by comparing lists, or an object that may have changed in a gap.
	Listed
	// Resynced is an object that a resync passes over.
	Resynced
)

// ChangeResult is what came of one change.
type ChangeResult struct {
	Keys []Key
	// Error says why keys may be missing. Lasting adds that another try at once would be no use.
	Error   string
	Lasting bool
}

// Key is a valid key, with a priority and a delay that are within their limits.
type Key struct {
	Key      string
	Priority int
	Delay    time.Duration
}

// WatchStatus says whether a declared watch works.
type WatchStatus struct {
	State           activation.WatchState
	Reason, Message string
	// Refused says that it is pending because of a definite no.
	Refused bool
}

// Starting is the status of a watch that has not been listed yet.
var Starting = WatchStatus{State: activation.WatchPending, Reason: activation.Starting.Reason, Message: "the first list is under way"}
