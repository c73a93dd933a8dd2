package queue

// MaxInterruptions is how many runs of a key in a row can be superseded. The next is left
// to finish, so that a busy object cannot starve itself.
const MaxInterruptions = 3

// Interruption says why a run is asked to stop. The numbers are stored, and rise with its strength.
type Interruption uint8

// The reasons to interrupt a run.
const (
	Superseded Interruption = iota + 1
	Cancelled
)

func (i Interruption) String() string { return [...]string{"none", "superseded", "cancelled"}[i] }

// Interrupt asks a lease's holder to stop its run. The lease itself is not touched.
type Interrupt struct {
	Token  uint64
	Holder string
	Reason Interruption
}

// KeyInterrupt is an Interrupt with its key.
type KeyInterrupt struct {
	Key string
	Interrupt
}

// Interruptions is what a store keeps of a key that has been interrupted. It is apart from
// the Record, so that a queue in format 1 can have it too.
type Interruptions struct {
	// Interrupt is zero once that run has had its outcome.
	Interrupt
	// InARow counts the key's consecutive runs that were superseded.
	InARow int
}

// Request asks for a key's run to stop, if it has one. It reports whether the request was recorded, which it is
// not if it repeats an earlier one or would exceed MaxInterruptions.
func (i *Interruptions) Request(l *Lease, reason Interruption) bool {
	switch {
	case l.Token == 0, i.Token == l.Token && i.Reason >= reason:
		return false
	case reason == Superseded && i.InARow >= MaxInterruptions:
		return false
	case reason == Superseded:
		i.InARow++
	}
	i.Interrupt = Interrupt{l.Token, l.Holder, reason}
	return true
}

// Settled is called after a run's outcome. It reports whether the store has to keep i, which it does to go on
// counting superseded runs.
func (i *Interruptions) Settled(token uint64, r *Record) (keep bool) {
	keep = i.Token == token && i.Reason == Superseded && r.State() != Absent
	i.Interrupt = Interrupt{}
	return keep
}
