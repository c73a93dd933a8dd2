package controller

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	kube "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconq/reconq/client"
)

// Options says how a manager's controllers use reconq.
type Options struct {
	// Server is the brokers' address, as [client.New] takes it. It is required,
	// unless Mode is ModeOff.
	Server string
	// ClientOptions, such as credentials, go to [client.New]. By default the client
	// logs through the manager's logger.
	ClientOptions []client.Option
	// Mode says where the keys come from. The default is ModeRules. ModeOff turns
	// everything off, whatever the other options say.
	Mode Mode
	// Reads says how a run's reads through the manager's client and cache are kept up to date. The default
	// is ReadsSafe.
	Reads Reads
	// Application names the program that owns the queues. While one application's workers are connected to
	// a queue, workers of another application wait, and report why. The default is the manager's
	// LeaderElectionID. If that is empty too, the queues are shared with any worker.
	Application string
	// QueuePrefix is put before each controller's name to form the name of its queue, for example "shop-".
	QueuePrefix string
	// Controllers overrides these options for individual controllers. Its keys are the controllers' names.
	Controllers map[string]Override

	// The rest apply to ModeStateless only.

	// Revision identifies a release of the program, in at most 253 bytes. A new release can have different
	// predicates, so a queue runs every object once when the last worker of one revision has left and a
	// worker of another is connected. The default is a hash of the executable, its arguments and, in a
	// Deployment's Pod, the pod-template-hash. Set Revision if replicas differ in their arguments, or if
	// some other change should count as a release.
	Revision string
	// SkipRevisionResync turns off the run of every object that follows a change of Revision.
	SkipRevisionResync bool
	// CacheLocally lists the kinds that this process still keeps in a cache of its own. Give one object of
	// each kind. Use it for kinds that reconcilers list in bulk.
	CacheLocally []kube.Object
	// VolatileIndexes names the field indexes whose functions depend on more than the object passed to
	// them. The brokers do not remember the values of these indexes, so a list that uses one fetches every
	// object that could match.
	VolatileIndexes []string
}

// Override holds the options that differ for one controller.
//
// A controller that sets NeedLeaderElection to false is meant to see every event on
// every replica, so it keeps its own queue unless it has an Override.
type Override struct {
	// Queue is the queue's name. The default is Options.QueuePrefix followed by the controller's name.
	Queue string
	// Shared lets workers of other applications take keys from the queue too.
	Shared bool
	// Mode replaces Options.Mode for this controller. It can be ModeStateless only if Options.Mode is too.
	Mode Mode
}

// Mode says where a controller's keys come from.
type Mode string

const (
	// ModeRules takes keys from the watches in the queue's manifest. They replace the controller's watches
	// on the manager's cache, and any kind that the manifest does not watch is reported. Keys from the
	// controller's other sources, such as channels and watches on a second cache, are forwarded to the
	// queue.
	ModeRules Mode = "rules"
	// ModeForward forwards to the queue every key that the controller's own watches, map functions and
	// channels produce, so the manifest needs no watch.
	ModeForward Mode = "forward"
	// ModeStateless keeps no cache. The controller declares its watches on the manager's cache to the
	// brokers. The brokers send each change to one replica, which runs its predicates and event handlers
	// on it, and they also serve the manager's reads. The manifest must set shareObjects, and needs no
	// watch. Other sources, and watches that are added after the controller has started, run in every
	// replica, and their keys are forwarded to the queue.
	//
	// An event handler sees only the changes that are sent to its replica. Use ModeForward if an event
	// handler keeps state in memory.
	ModeStateless Mode = "stateless"
	// ModeOff does not use reconq. The controller keeps its own queue, and runs only on the leader.
	ModeOff Mode = "off"
)

// Reads says how a run's reads through the manager's client and cache are kept up to date.
type Reads string

const (
	// ReadsSafe reads from the cache once the cache has the change that started the run, and the writes of
	// earlier runs on any replica. A run waits up to a second for the cache to catch up, and otherwise
	// reads from the API server.
	ReadsSafe Reads = "safe"
	// ReadsLive keeps no cache for reading: every read goes to the API server.
	ReadsLive Reads = "live"
	// ReadsUnchecked reads from the cache without waiting. A run may then miss the change that started it,
	// and no further run will follow. It is not allowed with ModeStateless.
	ReadsUnchecked Reads = "unchecked"
)

const maxRevisionBytes = 253

func (o Options) check() error {
	if err := o.Mode.check(); err != nil {
		return err
	}
	for name, override := range o.Controllers {
		if err := override.Mode.check(); err != nil {
			return fmt.Errorf("controller %q: %w", name, err)
		}
		if override.Mode == ModeStateless && o.Mode != ModeStateless {
			return fmt.Errorf("controller %q: its mode can be %q only if Options.Mode is, since all controllers share the manager's cache", name, ModeStateless)
		}
	}
	if o.Mode == ModeStateless && o.Reads == ReadsUnchecked {
		return fmt.Errorf("Options.Reads cannot be %q in the mode %q, whose handlers would lose keys by stale reads", ReadsUnchecked, ModeStateless)
	}
	if len(o.Revision) > maxRevisionBytes || !utf8.ValidString(o.Revision) || strings.ContainsFunc(o.Revision, unicode.IsControl) {
		return fmt.Errorf("Options.Revision must be at most %d bytes of UTF-8 without control characters", maxRevisionBytes)
	}
	switch o.Reads {
	case "", ReadsSafe, ReadsLive, ReadsUnchecked:
	default:
		return fmt.Errorf("Options.Reads is %q, and must be %q, %q or %q", o.Reads, ReadsSafe, ReadsLive, ReadsUnchecked)
	}
	if o.Server == "" {
		return errors.New(`Options.Server is empty; give the brokers' address, or set the mode to "off"`)
	}
	return nil
}

func (m Mode) check() error {
	switch m {
	case "", ModeRules, ModeForward, ModeStateless, ModeOff:
		return nil
	}
	return fmt.Errorf("the mode is %q, and must be %q, %q, %q or %q", m, ModeRules, ModeForward, ModeStateless, ModeOff)
}
