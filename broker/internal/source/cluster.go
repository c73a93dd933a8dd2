package source

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

// ErrNotServed is the server's definite answer that it has no such kind.
var ErrNotServed = errors.New("not served by the cluster")

// Options tunes a Cluster. The zero value is ready to use.
type Options struct {
	Logger       *slog.Logger
	WatchTimeout time.Duration
	LogChanges   int
	LogBytes     int
}

// SubscribeOptions says what a subscriber needs.
type SubscribeOptions struct {
	Full bool
	From string
	Wake chan<- struct{}
}

// Cluster is the set of sources on one API server.
type Cluster struct{}

// Subscription is a cursor on the history of a scope.
type Subscription struct{}

func NewCluster(cfg *rest.Config, opts Options) (*Cluster, error) { return nil, errors.ErrUnsupported }
func (c *Cluster) Close()                                         {}
func (c *Cluster) Resolve(ctx context.Context, gvk schema.GroupVersionKind) (Resource, error) {
	return Resource{}, errors.ErrUnsupported
}
func (c *Cluster) CurrentVersion(ctx context.Context, scope Scope) (string, error) {
	return "", errors.ErrUnsupported
}
func (c *Cluster) Subscribe(scope Scope, o SubscribeOptions) *Subscription { return &Subscription{} }
func (s *Subscription) Next(limit int) (Update, bool)                      { return Update{}, false }
func (s *Subscription) Status() Status                                     { return Status{State: Syncing} }
func (s *Subscription) Close()                                             {}
