package queue

import "errors"

// The errors that stores return. Any other means that the store could not be
// reached, and that the call may or may not have been applied.
var (
	// ErrNoQueue says that the store does not hold the queue.
	ErrNoQueue = errors.New("no such queue")
	// ErrFull says that new keys would take a queue past its MaxKeys.
	ErrFull = errors.New("queue is full")
	// ErrOutOfMemory says that the store takes no events until it has drained.
	ErrOutOfMemory = errors.New("store is out of memory")
	// ErrNewerFormat says that a later release of reconq stored the queue in a format that this one cannot
	// read.
	ErrNewerFormat = errors.New("queue is stored in a newer format")
	// ErrSpecChanged says that the caller's spec is no longer the spec in force.
	ErrSpecChanged = errors.New("another spec is in force")
	// ErrOtherCluster says that the queue has another Cluster than the caller's.
	ErrOtherCluster = errors.New("the queue belongs to another cluster")
	// ErrNoGroups says that the queue's spec has no groups.
	ErrNoGroups = errors.New("the queue has no groups; add spec.groups to its manifest")
	// ErrForbidden says that the store does not let this broker tail a queue.
	ErrForbidden = errors.New("the store forbids it to this broker")
)
