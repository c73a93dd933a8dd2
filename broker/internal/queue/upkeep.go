package queue

import "time"

// MinAbandoned is the least time for which a queue is kept after its last broker has gone, whatever its
// ParkedTTL.
const MinAbandoned = time.Hour

// Upkeep is what a store found when it last checked a queue.
type Upkeep struct {
	// Reindexing says that the store is going through the queue's keys, and needs more calls to finish.
	Reindexing bool
	// FormatWait is how much longer a spec that needs format 2 would have to wait.
	FormatWait time.Duration
	Loss       Loss
}

// Loss is what a store has lost of a queue, as by an eviction. The zero Loss is nothing.
type Loss struct {
	// Count is how often that has happened. The rest describes the last time.
	Count int64
	At    Time
	// Parts counts the missing entries, by the name of the part of the queue that lost them.
	Parts map[string]int
}
