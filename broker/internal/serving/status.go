package serving

import (
	"log/slog"
	"maps"
	"slices"
	"sync"

	"github.com/reconq/reconq/broker/internal/activation"
	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/convert"
	"github.com/reconq/reconq/broker/internal/dispatch"
	"github.com/reconq/reconq/broker/internal/queue"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

var activeStatus, startingStatus = convert.Activation(activation.Active), convert.Activation(activation.Starting)

// blindReasons are the reasons for being pending that may lie in one broker's own view of
// the cluster. An unmet requirement is not one: the broker has seen the object, and the
// queue must stop.
var blindReasons = []string{
	activation.Starting.Reason, "NoCluster",
	cache.ReasonForbidden, cache.ReasonNotServed, cache.ReasonInvalidSelector,
	cache.ReasonSilent, cache.ReasonUnreachable, cache.ReasonUnauthorized, cache.ReasonThrottled, cache.ReasonServerError,
}

// delivery decides whether this broker delivers keys: while the queue is active on it, and
// while it is only blind and the queue is active on another.
type delivery struct {
	broker     string
	dispatcher *dispatch.Dispatcher
	log        *slog.Logger

	mu sync.Mutex
	// own is the queue's state by this broker's own view of the cluster.
	own activation.Status
	// activeOnAnotherBroker says that another broker is active by the spec in force. It is
	// looked up only while own is pending.
	activeOnAnotherBroker bool
}

// Describe returns the queue's state on this broker, and that of its watches. A queue
// that delivers only because another broker is active is pending.
func (q *Instance) Describe() (status *pb.QueueStatus, watches []*pb.Watch) {
	status = q.delivery.describe()
	if f := q.feeder.feed.Load(); f != nil {
		_, described := f.Describe()
		watches = convert.Watches(described)
	}
	return status, watches
}

// setStatus takes the broker's own view, and tells the workers and the other brokers.
func (q *Instance) setStatus(status activation.Status) {
	q.delivery.setOwnStatus(status)
	q.poke()
}

func (d *delivery) describe() *pb.QueueStatus {
	d.mu.Lock()
	defer d.mu.Unlock()
	status := convert.Activation(d.own)
	if d.reliesOnOthers() {
		status.Message += "; this broker delivers keys meanwhile, because the queue is active on another"
	}
	return status
}

func (d *delivery) ownStatus() activation.Status {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.own
}

func (d *delivery) setOwnStatus(status activation.Status) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.own = activation.Status{Reason: status.Reason, Message: queue.CleanError(status.Message)}
	d.tellWorkers()
}

// forgetOthers drops what other brokers said of the last spec, which does not hold for a new one.
func (d *delivery) forgetOthers() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.activeOnAnotherBroker = false
}

// tellWorkers starts or stops deliveries. The caller holds d.mu.
func (d *delivery) tellWorkers() {
	if d.own == activation.Active || d.reliesOnOthers() {
		d.dispatcher.SetStatus(activeStatus)
	} else {
		d.dispatcher.SetStatus(convert.Activation(d.own))
	}
}

// reliesOnOthers reports whether this broker delivers although it is pending. Delivering
// needs only the store, and the broker that is active supplies the keys and checks the
// requirements. The caller holds d.mu.
func (d *delivery) reliesOnOthers() bool {
	return d.activeOnAnotherBroker && slices.Contains(blindReasons, d.own.Reason)
}

// findActiveBroker lets a broker that cannot see the cluster deliver while another, which
// runs by the same spec, reports that it is active. A report gives only its broker's own
// view, so two pending brokers cannot keep each other going, and it expires after
// store.ReportTTL.
func (d *delivery) findActiveBroker(own BrokerState, standing clusterStanding, read readReports) (err error) {
	found := false
	// A broker that is about to learn its cluster waits for that.
	identifying := standing != admitted && own.Reason == activation.Starting.Reason
	if slices.Contains(blindReasons, own.Reason) && !identifying {
		var reports map[string][]byte
		reports, err = read()
		reports = maps.Clone(reports)
		delete(reports, d.broker)
		found = slices.ContainsFunc(ReadStates(reports), func(s BrokerState) bool {
			// Until its API server answers, other CAs are a broker's only sign of another cluster.
			stranger := standing != admitted && own.Authority != "" && s.Authority != "" && own.Authority != s.Authority
			return s.Reason == "" && s.Revision == own.Revision && !stranger
		})
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if found == d.activeOnAnotherBroker {
		return err
	}
	if found && own.Reason != activation.Starting.Reason {
		d.log.Warn("the queue is pending here and active on another broker, so this one delivers keys too", "reason", own.Reason)
	}
	d.activeOnAnotherBroker = found
	d.tellWorkers()
	return err
}
