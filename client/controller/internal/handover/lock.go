package handover

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// Lock returns the lock for the manager's election. It marks the replica's identity, and
// shows the gate what the election reads and writes, so the gate needs no right of its own.
//
// The gate must not call inner.Get itself: a lock writes over the version that it read
// last, so a read from outside the election could let it displace a living holder.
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
		return "" // The election refuses this, and the mark must not hide it.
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
