package queue

import (
	"bytes"
	"time"
)

// Spec is a manifest as a store keeps it.
type Spec struct {
	InForce
	// Replaces applies to a spec from a resource. It is the revision in force that the broker has decided to
	// replace. The offer loses if another revision is in force by then.
	Replaces int64
	// ReplacesCluster is the Cluster that the broker found in the store, and may replace with its own. Moves
	// says that the two are different clusters, and not two names for the same one.
	ReplacesCluster string
	Moves           bool
	// NeedsFormat2 says that brokers of the first release cannot serve a queue with this spec.
	NeedsFormat2 bool
	// Rules is a digest of what maps events to keys. A change to it starts a resync.
	Rules        string
	Policy       Policy
	ResyncPeriod time.Duration
}

// InForce identifies a spec, and carries it to other brokers.
type InForce struct {
	// Revision is the store's time when the spec was first offered.
	Revision int64
	// Manifest is opaque to the store, which only compares it: equal manifests with the same Origin are the
	// same spec.
	Manifest []byte
	Origin   Origin
	// Cluster names the cluster that the queue belongs to, and outlasts any one spec. It
	// means nothing to the store, and is empty if no broker has named one.
	Cluster string
	// Wait is how much longer a spec that needs format 2 would have to wait.
	Wait time.Duration
	// Deferred is set in the answer to an offer that lost only because Wait has not passed. The broker offers
	// the spec again with this Revision, so that a spec which was loaded later still wins over it.
	Deferred int64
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
