package controller

import (
	"cmp"
	"slices"
	"time"

	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/leaderelection"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/recorder"

	"github.com/reconq/reconq/client/controller/internal/bridge"
	"github.com/reconq/reconq/client/controller/internal/handover"
)

// defaultRenewDeadline is controller-runtime's, which it does not export.
const defaultRenewDeadline = 10 * time.Second

// election holds the parts of the leader election that can be set up only after the manager exists.
type election struct {
	// watch is nil if the lock is not a plain Lease.
	watch *handover.LeaseWatch
	// needsRecorder is a lock that is to record its Events through the manager, or nil.
	needsRecorder *resourcelock.LeaseLock
}

// gateByLease returns the function that decides when the manager's controllers may take keys. It sets o's
// leader election lock to one that reports who holds the Lease. It returns nil if leader election is off.
func (m *wrapper) gateByLease(config *rest.Config, o *manager.Options) (bridge.Admit, error) {
	if !o.LeaderElection {
		return nil, nil
	}
	config = cmp.Or(o.LeaderElectionConfig, config)
	lock, usersLock := o.LeaderElectionResourceLockInterface, o.LeaderElectionResourceLockInterface != nil
	var err error
	if !usersLock {
		if lock, err = stockLock(config, o); err != nil {
			return nil, err
		}
	}
	gate := handover.NewGate(m.log.WithValues("lease", lock.Describe()), m.options.turnedOff())
	o.LeaderElectionResourceLockInterface = gate.Lock(lock)

	lease, ok := lock.(*resourcelock.LeaseLock)
	if !ok {
		return gate.Admit, nil
	}
	leases := lease.Client
	if !usersLock {
		// The lock's own client has a timeout, which would end a watch every few seconds.
		if leases, err = coordinationclient.NewForConfig(config); err != nil {
			return nil, err
		}
		// The manager's recorder writes to the manager's cluster, and the Lease may be in another.
		if o.LeaderElectionConfig == nil {
			m.election.needsRecorder = lease
		}
	}
	m.election.watch = &handover.LeaseWatch{Gate: gate, Leases: leases.Leases(lease.LeaseMeta.Namespace), Name: lease.LeaseMeta.Name}
	return gate.Admit, nil
}

// startGate finishes the setup that gateByLease began. Call it after the manager has been created.
func (m *wrapper) startGate() error {
	if lock := m.election.needsRecorder; lock != nil {
		lock.LockConfig.EventRecorder = m.GetEventRecorderFor(lock.Identity()) // A lock takes only the old kind of recorder.
	}
	if m.election.watch == nil {
		return nil
	}
	return m.Manager.Add(m.election.watch)
}

// stockLock returns the lock that manager.New would make, but without an Event recorder.
func stockLock(config *rest.Config, o *manager.Options) (resourcelock.Interface, error) {
	renewDeadline := defaultRenewDeadline
	if o.RenewDeadline != nil {
		renewDeadline = *o.RenewDeadline
	}
	return leaderelection.NewResourceLock(rest.CopyConfig(config), noRecorders{}, leaderelection.Options{
		LeaderElection:             true,
		LeaderElectionResourceLock: o.LeaderElectionResourceLock,
		LeaderElectionID:           o.LeaderElectionID,
		LeaderElectionNamespace:    o.LeaderElectionNamespace,
		RenewDeadline:              renewDeadline,
		LeaderLabels:               o.LeaderElectionLabels,
	})
}

// noRecorders embeds the interface because its methods differ between versions of controller-runtime.
type noRecorders struct{ recorder.Provider }

func (noRecorders) GetEventRecorderFor(string) record.EventRecorder { return nil }

// turnedOff returns the sorted names of the controllers whose mode is ModeOff.
func (o Options) turnedOff() []string {
	var names []string
	for name, override := range o.Controllers {
		if override.Mode == ModeOff {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
