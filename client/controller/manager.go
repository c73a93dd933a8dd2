package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/client/controller/internal/bridge"
	"github.com/reconq/reconq/client/controller/internal/reads"
)

// NewManager is like manager.New, but the manager's controllers take their keys from reconq. Other
// runnables still use leader election. No broker has to be running yet: a controller waits for a broker,
// for its queue, and for the CRDs that it watches.
//
// NewManager builds the manager, instead of taking an existing one, because safe reads need to wrap both
// the cache and the connection to the API server.
func NewManager(config *rest.Config, managerOptions manager.Options, o Options) (manager.Manager, error) {
	if o.Mode == ModeOff {
		return manager.New(config, managerOptions)
	}
	m, err := newManager(config, managerOptions, o)
	if err != nil {
		return nil, fmt.Errorf("reconq: %w", err)
	}
	return m, nil
}

func newManager(config *rest.Config, managerOptions manager.Options, o Options) (*wrapper, error) {
	if config == nil {
		return nil, errors.New("the rest.Config is nil")
	}
	if err := o.check(); err != nil {
		return nil, err
	}
	o.Application = cmp.Or(o.Application, managerOptions.LeaderElectionID)
	m := &wrapper{options: o, log: managerOptions.Logger, added: map[string]bool{}, queues: map[string]string{}}
	if m.log.GetSink() == nil {
		m.log = ctrllog.Log
	}
	m.log = m.log.WithName("reconq")
	logger := client.WithLogger(slog.New(logr.ToSlogHandler(m.log)))
	var err error
	if m.client, err = client.New(o.Server, slices.Concat([]client.Option{logger}, o.ClientOptions)...); err != nil {
		return nil, err
	}
	if config, err = m.guardReads(config, &managerOptions); err == nil {
		m.admit, err = m.gateByLease(config, &managerOptions)
	}
	if err == nil {
		m.Manager, err = manager.New(config, managerOptions)
	}
	if err == nil {
		err = m.startGate()
	}
	if err != nil {
		return nil, errors.Join(err, m.client.Close())
	}
	return m, nil
}

// guardReads wraps the manager's cache so that reads follow Options.Mode and Options.Reads. It returns a
// config whose clients report their writes.
func (m *wrapper) guardReads(config *rest.Config, managerOptions *manager.Options) (_ *rest.Config, err error) {
	o, newCache := &m.options, managerOptions.NewCache
	if newCache == nil {
		newCache = cache.New
	}
	if o.Mode != ModeStateless {
		managerOptions.NewCache = reads.Guard(newCache, map[Reads]reads.ReadPolicy{ReadsLive: reads.Live, ReadsUnchecked: reads.Unchecked}[o.Reads])
		return reads.ReportWrites(config, &managerOptions.Client)
	}
	if o.Revision == "" {
		if o.Revision, err = defaultRevision(config.BearerToken); err != nil {
			return nil, err
		}
	}
	m.log.Info("The manager keeps no cache; the brokers watch and read for it", "revision", o.Revision)
	m.remote = reads.NewRemote(reads.RemoteOptions{
		Objects: m.client.Objects(), Revision: indexRevision(o.Revision), Live: o.Reads == ReadsLive,
		CacheLocally: o.CacheLocally, VolatileIndexes: o.VolatileIndexes, Logger: m.log,
	})
	managerOptions.NewCache = m.remote.Guard(newCache)
	return m.remote.ReportWrites(config, &managerOptions.Client)
}

// wrapper is a manager that connects each controller to reconq as the controller is added.
type wrapper struct {
	manager.Manager
	options Options
	client  *client.Client
	log     logr.Logger
	admit   bridge.Admit
	// remote is nil unless the mode is ModeStateless.
	remote *reads.Remote

	election election

	mu    sync.Mutex
	added map[string]bool
	// queues maps each queue's name to the name of its controller.
	queues map[string]string
	health []*bridge.Health
}

// Add connects a controller to its queue, and adds any other runnable unchanged. Both the builder and
// controller.New call it.
func (m *wrapper) Add(runnable manager.Runnable) error {
	stock, err := bridge.Inspect(runnable)
	if err == nil && stock != nil {
		runnable, err = m.adopt(stock)
	}
	if err != nil {
		return fmt.Errorf("reconq: %w", err)
	}
	return m.Manager.Add(runnable)
}

// adopt returns what is to run in a controller's place.
func (m *wrapper) adopt(stock *bridge.Stock) (manager.Runnable, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.added[stock.Name] = true
	override, named := m.options.Controllers[stock.Name]
	mode, queue := cmp.Or(override.Mode, m.options.Mode), cmp.Or(override.Queue, m.options.QueuePrefix+stock.Name)
	log := m.log.WithValues("controller", stock.Name)

	switch other, taken := m.queues[queue]; {
	case mode == ModeOff:
		return stock.Runnable, nil
	case stock.Typed && named:
		return nil, fmt.Errorf("controller %q has a request type of its own, and only a reconcile.Request can be a key", stock.Name)
	case stock.Typed:
		log.Info("The controller keeps its own queue, because its requests are not reconcile.Request")
		return stock.Runnable, nil
	case stock.Unelected && !named:
		log.Info("The controller keeps its own queue, because it needs no leader; name it in Options.Controllers to move it")
		return stock.Runnable, nil
	case len(validation.IsDNS1123Subdomain(queue)) > 0:
		return nil, fmt.Errorf("controller %q: %q cannot be a queue's name, which is lower-case letters, digits, '-' and '.'; "+
			"give one in Options.Controllers", stock.Name, queue)
	case taken:
		return nil, fmt.Errorf("controllers %q and %q would take each other's keys from queue %q; give one its own in Options.Controllers",
			other, stock.Name, queue)
	}
	m.queues[queue] = stock.Name
	o := bridge.Options{
		Client: m.client, Queue: queue, Admit: m.admit, Remote: m.remote,
		Cache: m.GetCache(), Scheme: m.GetScheme(), Logger: log.WithValues("queue", queue),
	}
	if mode == ModeForward {
		o.Watches = bridge.Forwarded
	}
	if mode == ModeStateless {
		o.Watches, o.Revision, o.SkipRevisionResync = bridge.Declared, m.options.Revision, m.options.SkipRevisionResync
		m.remote.UseQueue(queue)
	}
	if !override.Shared {
		o.Application = m.options.Application
	}
	runnable, health := stock.Attach(o)
	m.health = append(m.health, health)
	return runnable, nil
}

// Start runs the manager. If that stops without an error, Start closes the connections to the brokers.
func (m *wrapper) Start(ctx context.Context) error {
	m.mu.Lock()
	for name := range m.options.Controllers {
		if !m.added[name] {
			m.log.Info("Warning: Options.Controllers names a controller that has not been added", "controller", name)
		}
	}
	m.mu.Unlock()
	err := m.Manager.Start(ctx)
	// After an error, such as a lost election or a reconciler that will not stop,
	// the process must be free to exit at once, and Close would wait for the runs.
	if err != nil {
		return err
	}
	return m.client.Close()
}
