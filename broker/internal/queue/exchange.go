package queue

import "time"

// Renewal extends a lease.
type Renewal struct {
	Key   string
	Token uint64
}

// Exchange is one call from a broker to the store. It carries the renewals and outcomes of the broker's
// workers, and their requests for keys. Each list holds at most BatchSize items.
type Exchange struct {
	// Events are included to save a separate call to Enqueue. See Exchanged.TookEvents.
	Events []Event
	// EventVersions came with the events, and are stored only if those are.
	EventVersions []ReadVersion
	Renewals      []Renewal
	Outcomes      []Outcome
	// Versions are the writes that the outcomes reported.
	Versions []ReadVersion
	// Requesters has one entry for each key that is wanted: the name of the worker that would hold its lease.
	Requesters []string
	// InterruptsSeen is the InterruptMark of an earlier answer, or zero.
	InterruptsSeen int64
}

// Exchanged answers an Exchange.
type Exchanged struct {
	// TookEvents says that all the events were accepted. If it is false, none was, because they might exceed
	// MaxKeys. The caller then passes them to Enqueue, which makes the exact check.
	TookEvents bool
	// Renewed, Settled and Deliveries answer Renewals, Outcomes and Requesters, index by index. Only Deliveries
	// can be shorter than its request.
	Renewed    []Term
	Settled    []bool
	Deliveries []Delivery
	// Ran has an entry for each of Outcomes: the age of the lease that it settled, or zero.
	Ran []time.Duration
	// Versions is set, in order of resource, when there are deliveries.
	Versions []ReadVersion
	// InterruptMark changes with each new request to stop a run. If it differs from InterruptsSeen, Interrupts
	// lists every such request whose run has had no outcome yet, in order of key.
	InterruptMark int64
	Interrupts    []KeyInterrupt
	Paused        bool
	// NoneOffered says that no key is left that another requester could get.
	NoneOffered bool
	Now         Time
	// WakeAt is when to call again even if nothing else happens, for example because a key is due or a lease
	// expires. Zero means never. It can be early, but not late.
	WakeAt Time
}
