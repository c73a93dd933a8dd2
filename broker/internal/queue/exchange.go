package queue

import "time"

// Renewal extends a lease.
type Renewal struct {
	Key   string
	Token uint64
}

// Exchange is what a broker's workers said and want. Each list holds at most
// BatchSize items.
type Exchange struct {
	// Events come along so that they need no call of their own. See Exchanged.TookEvents.
	Events []Event
	// EventVersions came with the events, and are stored only if those are.
	EventVersions []ReadVersion
	Renewals      []Renewal
	Outcomes      []Outcome
	// Versions are the writes that the outcomes reported.
	Versions []ReadVersion
	// Requesters names a holder for each key that is wanted.
	Requesters []string
	// InterruptsSeen is the InterruptMark of an earlier answer, or zero.
	InterruptsSeen int64
}

// Exchanged answers an Exchange.
type Exchanged struct {
	// TookEvents says that all the events were accepted. Otherwise none was, because there might
	// be no room for them, and Enqueue can tell for sure.
	TookEvents bool
	// Renewed, Settled and Deliveries follow Renewals, Outcomes and Requesters. Only
	// Deliveries can be shorter.
	Renewed    []Term
	Settled    []bool
	Deliveries []Delivery
	// Ran follows Outcomes too. It is the age of each lease that was settled, or zero.
	Ran []time.Duration
	// Versions is set, in order of resource, when there are deliveries.
	Versions []ReadVersion
	// InterruptMark changes with each new request to stop a run. Unless it is InterruptsSeen,
	// Interrupts has all whose runs have had no outcome, in order of key.
	InterruptMark int64
	Interrupts    []KeyInterrupt
	Paused        bool
	// NoneOffered says that no key is left that another requester could get.
	NoneOffered bool
	Now         Time
	// WakeAt is when time alone may next change something, or zero for never. It
	// can be early, but not late.
	WakeAt Time
}
