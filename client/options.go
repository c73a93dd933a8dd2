package client

import (
	"fmt"
	"log/slog"
	"os"
	"time"

	"google.golang.org/grpc"
)

// Option configures a [Client].
type Option func(*clientOptions)

type clientOptions struct {
	log       *slog.Logger
	dial      []grpc.DialOption
	tls       *TLSConfig
	tokenFile tokenFile
}

// WithLogger sets where workers log. The default, also for nil, is [slog.Default].
func WithLogger(log *slog.Logger) Option {
	return func(o *clientOptions) { o.log = log }
}

// WithDialOptions adds gRPC options to every connection, after all others. Without
// [WithTLS] or such an option, connections are plaintext.
func WithDialOptions(opts ...grpc.DialOption) Option {
	return func(o *clientOptions) { o.dial = append(o.dial, opts...) }
}

// WorkOption configures one call of [Client.Work].
type WorkOption func(*workOptions)

type workOptions struct {
	concurrency int
	name        string
	grace       time.Duration
	application string
	// The callbacks are behind a pointer so that this type stays comparable, as it was in earlier releases.
	*workCallbacks
}

type workCallbacks struct {
	watchedKinds func() []string
	onState      func(WorkerState)
}

// Concurrency sets how many keys run at once, from 1 to 10,000. The default is 1.
func Concurrency(n int) WorkOption {
	return func(o *workOptions) { o.concurrency = n }
}

// WorkerName sets the name that is shown as the holder of the worker's leases: at most 253 bytes of UTF-8
// without control characters. The default, also for "", is the host's name and the process ID.
func WorkerName(name string) WorkOption {
	return func(o *workOptions) { o.name = name }
}

// ShutdownGrace sets how long running handlers may continue after Work's context has ended. Their contexts
// are then cancelled. The default is 25s, which fits within a Pod's default grace period of 30s.
func ShutdownGrace(d time.Duration) WorkOption {
	return func(o *workOptions) { o.grace = d }
}

// Application names the program that the worker is a replica of, so that two programs
// that chose the same queue by accident do not take each other's keys. While the queue has
// workers of an application that came first, this worker waits, and its [WorkerState] says
// why. A worker without an application, the default, shares the queue with any other.
// The name is at most 253 bytes of UTF-8 without control characters.
func Application(name string) WorkOption {
	return func(o *workOptions) { o.application = name }
}

// WatchedKinds tells the broker which kinds the worker expects the queue's manifest to watch,
// each as "Kind.group", or "Kind" for the core group. Kinds that the manifest does not watch are logged,
// and listed in [WorkerState]. Up to 256 kinds are compared.
//
// The function is called at each heartbeat, and must not block.
func WatchedKinds(kinds func() []string) WorkOption {
	return func(o *workOptions) { o.watchedKinds = kinds }
}

// OnState sets a function to call when Work starts, and whenever the worker's state changes. Calls never
// overlap. The worker cannot renew leases during a call, so f must not block.
func OnState(f func(WorkerState)) WorkOption {
	return func(o *workOptions) { o.onState = f }
}

func newWorkOptions(opts []WorkOption) (workOptions, error) {
	o := workOptions{workCallbacks: &workCallbacks{}, concurrency: 1, grace: 25 * time.Second}
	for _, opt := range opts {
		opt(&o)
	}
	if o.name == "" {
		o.name = defaultWorkerName()
	}
	if o.concurrency < 1 || o.concurrency > maxConcurrency {
		return o, fmt.Errorf("concurrency is %d, and must be 1 to 10,000", o.concurrency)
	}
	if o.grace < 0 {
		return o, fmt.Errorf("the shutdown grace is %v, and must not be negative", o.grace)
	}
	if o.application != "" {
		if err := checkText("the application's name", o.application, maxNameBytes); err != nil {
			return o, err
		}
	}
	return o, checkText("the worker's name", o.name, maxNameBytes)
}

func defaultWorkerName() string {
	host, err := os.Hostname()
	if err != nil || checkText("host", host, maxNameBytes-len("-2147483647")) != nil {
		host = "worker"
	}
	return fmt.Sprintf("%s-%d", host, os.Getpid())
}
