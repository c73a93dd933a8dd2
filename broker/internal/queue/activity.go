package queue

// ActivityKind is what happened to a key. The Redis scripts publish the numbers.
type ActivityKind uint8

// The kinds of activity. Each adds one to the field of Totals that is named for it.
const (
	EventAccepted ActivityKind = iota + 1
	LeaseGranted
	RunAcked
	RunNacked
	RunReleased
	LeaseExpired
)

// Activity is one step in the life of a key.
type Activity struct {
	Time Time
	Kind ActivityKind
	Key  string
	// Worker holds or held the lease. It is empty for an event.
	Worker string
	// Record is the key as the step left it, and zero if the store forgot it.
	Record Record
}

// Listener receives a queue's activities in order, and the number of activities that were lost just before
// them. It may keep the activities, but must not change them, block, or call the store.
type Listener func(activities []Activity, lost uint64)
