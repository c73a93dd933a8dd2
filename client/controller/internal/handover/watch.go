package handover

import (
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
)

// LeaseWatch is a runnable that closes a gate as soon as a stock manager takes the Lease.
// Without it, the gate closes at the election's next read.
type LeaseWatch struct {
	Gate   *LeaseGate
	Leases coordinationclient.LeaseInterface
	Name   string
}

// NeedLeaderElection is false, because every replica has a gate.
func (*LeaseWatch) NeedLeaderElection() bool { return false }

// Start watches until ctx ends, or until the API server forbids it.
func (w *LeaseWatch) Start(ctx context.Context) error {
	ctx, giveUp := context.WithCancel(ctx)
	defer giveUp()
	wait.JitterUntilWithContext(ctx, func(ctx context.Context) {
		switch err := w.follow(ctx); {
		case apierrors.IsForbidden(err):
			w.Gate.log.Info("The Lease may not be watched, so a stock manager is noticed only at the election's next read", "error", err)
			giveUp()
		case err != nil:
			// The election logs an outage already.
			w.Gate.log.V(1).Info("Cannot watch the Lease", "error", err)
		}
	}, time.Second, 1, true)
	return nil
}

// follow reads one watch, which begins with the Lease as it is now, to its end.
func (w *LeaseWatch) follow(ctx context.Context) error {
	watch, err := w.Leases.Watch(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", w.Name).String()})
	if err != nil {
		return err
	}
	defer watch.Stop()
	defer context.AfterFunc(ctx, watch.Stop)()
	for event := range watch.ResultChan() {
		if lease, ok := event.Object.(*coordinationv1.Lease); ok && lease.Spec.HolderIdentity != nil {
			w.Gate.watched(*lease.Spec.HolderIdentity)
		}
	}
	return nil
}
