package checkpoint

// TrackerState says how what a broker has read relates to a source's checkpoint.
//
//	Starting --> Rewinding --> Listing --> Following <--> Gap <-- Restored
//	                 ^                         |           |
//	                 +--- the checkpoint is not where it was expected
//
// A list can lead to Restored from any later state, and any update to UnorderedGap, which
// alternates with Unordered.
type TrackerState uint8

// The states of a [Tracker].
const (
	// Starting means that the store has not yet said where the checkpoint is.
	Starting TrackerState = iota
	// Rewinding means that the source has to be read again from the checkpoint.
	Rewinding
	// Listing means that the source was asked for its state at the checkpoint, and has
	// not answered.
	Listing
	// Following means that the checkpoint and the changes that were read join up without
	// a hole, so each change is stored once, by whichever broker is first.
	Following
	// Gap means that the history between the checkpoint and a list is gone. The list
	// has to be stored in its place, together with a request for a resync.
	Gap
	// Restored means that the cluster went back in time. The checkpoint names a change
	// that never happened, and has to be dropped.
	Restored
	// Unordered means that versions do not tell which changes the store has, so every
	// broker stores every change.
	Unordered
	// UnorderedGap is Unordered when changes may have been missed, so that a resync is due.
	UnorderedGap
)

func (s TrackerState) String() string {
	return [...]string{"starting", "rewinding", "listing", "following", "gap", "restored", "unordered", "unordered-gap"}[s]
}

// CaughtUp reports whether the store has everything from before the source's latest list.
func (s TrackerState) CaughtUp() bool { return s == Following || s == Unordered }

func (s TrackerState) unordered() bool { return s == Unordered || s == UnorderedGap }
