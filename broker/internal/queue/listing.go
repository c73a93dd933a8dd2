package queue

import "time"

// Cursor is a position in a listing. The zero Cursor is its start.
type Cursor struct {
	Score int64
	Key   string
}

// BacklogScore is the Score of every ready key in a group's backlog, so those are listed last. The Key of such
// a Cursor has up to MaxCursorBytes, and only the store can interpret it.
const (
	BacklogScore   = 1<<53 - 1
	MaxCursorBytes = MaxGroupBytes + 16 + MaxKeyBytes
)

// Entry is a listed key.
type Entry struct {
	Cursor Cursor
	Key    string
	Record Record
}

// Page is part of a listing.
type Page struct {
	Entries []Entry
	Now     Time
}

// GroupPage is some groups as they are stored, and the time to Advance them to.
type GroupPage struct {
	Groups []NamedGroup
	Now    Time
}

// Stats describes a queue.
type Stats struct {
	Waiting, Ready, Parked int
	// Backlog counts those of the ready keys that their groups do not offer yet.
	Backlog int
	// Groups counts the groups in each state but GroupOpen.
	Groups [GroupLimited + 1]int
	Usage
	// Records counts all stored records, including those of absent keys that are kept until NotBefore or
	// KeepUntil.
	Records int
	// OldestReady is the earliest time at which the first key of any band became ready.
	OldestReady Time
	// RetryReady says that some ready key is a retry.
	RetryReady bool
	Totals     Totals
	Paused     bool
	Resyncing  bool
	Upkeep     Upkeep
	History    HistoryCounts
	// ClockStep is how far the server's clock is ahead of the queue's.
	ClockStep time.Duration
	Now       Time
}

// Totals count what has happened to a queue.
type Totals struct {
	Events, Merged, Leases, Acks, Nacks, Releases, Expiries int64
}
