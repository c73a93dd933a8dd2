package schedule

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// How many processes a run has.
const (
	Brokers = 3
	Workers = 8
	// Controllers are the stateless workers. Each shares the links and the faults of the worker with its number.
	Controllers = 4
)

// Kind is a way to break something.
type Kind string

// The kinds of fault.
const (
	KillBroker          Kind = "kill-broker"
	KillAllBrokers      Kind = "kill-all-brokers"
	StopBroker          Kind = "stop-broker"
	FreezeBroker        Kind = "freeze-broker"
	KillWorker          Kind = "kill-worker"
	FreezeWorker        Kind = "freeze-worker"
	CutWorkerLink       Kind = "cut-worker-link"
	DelayWorkerLink     Kind = "delay-worker-link"
	BlackHoleWorkerLink Kind = "black-hole-worker-link"
	CutRedisLink        Kind = "cut-redis-link"
	DelayRedisLink      Kind = "delay-redis-link"
	BlackHoleRedisLink  Kind = "black-hole-redis-link"
	CutAPILink          Kind = "cut-api-link"
	DelayAPILink        Kind = "delay-api-link"
	BlackHoleAPILink    Kind = "black-hole-api-link"
	RestartRedis        Kind = "restart-redis"
	FailOverRedis       Kind = "fail-over-redis"
	FlushRedis          Kind = "flush-redis"
	RestartAPIServer    Kind = "restart-api-server"
	CompactEtcd         Kind = "compact-etcd"
	// HideKind has the API server of some brokers answer 404 for the `for` kind.
	HideKind Kind = "hide-kind"
	// ThrottleLists kills brokers, so that they have to list. Their pages are then refused
	// until they retry them, and that lasts through the next quiet point.
	ThrottleLists Kind = "throttle-lists"
	// HoldDelete cuts one broker from Redis while it alone sees deletes. The others, which
	// have no history, close the gap before it is back.
	HoldDelete Kind = "hold-delete"
	// DeleteIndex deletes one of the sorted sets of each queue, as an eviction would.
	DeleteIndex Kind = "delete-index"
)

// Part is what a kind of fault breaks.
type Part string

// The parts. WorkerLink joins a worker to brokers, and the other two links start at a broker.
const (
	Broker     Part = "broker"
	Worker     Part = "worker"
	WorkerLink Part = "worker-link"
	RedisLink  Part = "redis-link"
	APILink    Part = "api-link"
	Redis      Part = "redis"
	APIServer  Part = "api-server"
	Etcd       Part = "etcd"
)

var parts = map[Kind]Part{
	KillBroker: Broker, KillAllBrokers: Broker, StopBroker: Broker, FreezeBroker: Broker,
	KillWorker: Worker, FreezeWorker: Worker,
	CutWorkerLink: WorkerLink, DelayWorkerLink: WorkerLink, BlackHoleWorkerLink: WorkerLink,
	CutRedisLink: RedisLink, DelayRedisLink: RedisLink, BlackHoleRedisLink: RedisLink,
	CutAPILink: APILink, DelayAPILink: APILink, BlackHoleAPILink: APILink,
	RestartRedis: Redis, FailOverRedis: Redis, FlushRedis: Redis, DeleteIndex: Redis,
	RestartAPIServer: APIServer, CompactEtcd: Etcd,
	HideKind: APILink, ThrottleLists: Broker, HoldDelete: RedisLink,
}

// Kinds returns every kind, by name.
func Kinds() []Kind { return slices.Sorted(maps.Keys(parts)) }

// Part returns what the kind breaks.
func (k Kind) Part() Part { return parts[k] }

// LosesHistory reports whether a watch may be unable to resume after such a fault.
// An API server that has restarted serves none from before its start.
func (k Kind) LosesHistory() bool {
	return k == RestartAPIServer || k == CompactEtcd || k == HoldDelete
}

// LosesWrites reports whether such a fault takes from Redis what it had accepted.
func (k Kind) LosesWrites() bool { return k == FlushRedis || k == FailOverRedis }

// EndsBroker reports whether such a fault ends its targets' processes.
func (k Kind) EndsBroker() bool {
	return k == KillBroker || k == KillAllBrokers || k == StopBroker || k == ThrottleLists
}

// LosesCache reports whether such a fault costs its targets their caches of the `for` kind.
func (k Kind) LosesCache() bool { return k.EndsBroker() || k == HideKind }

// MayResync reports whether such a fault can leave a gap, which resyncs the queue.
func (k Kind) MayResync() bool { return k == FlushRedis || k.LosesHistory() }

// Fault is one planned fault.
type Fault struct {
	Kind Kind
	// At counts from the start of the round.
	At time.Duration
	// For is how long until it is healed. For a failover, it is how far the replica lags.
	// For a held delete, it is the least time that the other brokers are down.
	For time.Duration
	// Targets are the numbers of brokers or workers, in order.
	Targets []int `json:",omitempty"`
	// Brokers are the far ends of the workers' links.
	Brokers []int `json:",omitempty"`
	// Delay is what a slow link adds in each direction.
	Delay time.Duration `json:",omitempty"`
}

func (f Fault) String() string {
	text := fmt.Sprintf("%s at %v for %v", f.Kind, f.At, f.For)
	if f.Targets != nil {
		text += fmt.Sprintf(" on %v", f.Targets)
	}
	if f.Brokers != nil {
		text += fmt.Sprintf(" to brokers %v", f.Brokers)
	}
	if f.Delay > 0 {
		text += fmt.Sprintf(" by %v", f.Delay)
	}
	return text
}

// WorkerName returns the name that a worker's runs carry.
func WorkerName(number int) string { return fmt.Sprintf("worker-%d", number) }
