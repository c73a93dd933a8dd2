package handover

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// Lock returns the lock for the manager's election. It marks the replica's identity, and
// shows the gate what the election reads and writes, so the gate needs no right of its own.
//
// The gate must not call inner.Get itself, because a lock updates whichever version of the Lease it read
// last. Say that the election sees an expired Lease, another replica acquires it, and the gate then reads
// it. The election's update would succeed, and displace a live holder.
func (g *LeaseGate) Lock(inner resourcelock.Interface) resourcelock.Interface {
	return &lock{Interface: inner, gate: g}
}

type lock struct {
	resourcelock.Interface
	gate *LeaseGate
}

func (l *lock) Identity() string {
	identity := l.Interface.Identity()
	if identity == "" {
		return "" // The election rejects an empty identity, and adding the mark would hide that.
	}
	return marked(identity, l.gate.stock)
}

func (l *lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	answer := l.gate.beginRequest()
	record, raw, err := l.Interface.Get(ctx)
	switch {
	case err == nil:
		answer(record.HolderIdentity, nil)
	case apierrors.IsNotFound(err):
		answer("", nil)
	default:
		answer("", err)
	}
	return record, raw, err
}

func (l *lock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	answer := l.gate.beginRequest()
	err := l.Interface.Create(ctx, record)
	if err == nil {
		answer(record.HolderIdentity, nil)
	}
	return err
}

func (l *lock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	answer := l.gate.beginRequest()
	err := l.Interface.Update(ctx, record)
	if err == nil {
		answer(record.HolderIdentity, nil)
	}
	return err
}
