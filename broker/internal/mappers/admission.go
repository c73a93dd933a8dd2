package mappers

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reconq/reconq/broker/internal/activation"
	"github.com/reconq/reconq/broker/internal/cluster"
	"github.com/reconq/reconq/broker/internal/mapping"
	"github.com/reconq/reconq/broker/internal/refusal"
	"github.com/reconq/reconq/broker/internal/roster"
)

const (
	// recheckInterval is how often a caller's right to each watch is checked again.
	recheckInterval = 2 * time.Second
	// A worker is sent to another broker if this one has failed to judge its watches for
	// failingPatience, or has had no answer for answerPatience.
	failingPatience, answerPatience = 2 * time.Second, 10 * time.Second
)

// watchVerdict says whether a worker may have one of the watches that it declares.
type watchVerdict struct {
	declaration roster.Declaration
	// name is empty until the kind is found. obstacle is zero once the watch is admitted.
	name     string
	obstacle mapping.WatchStatus
}

func (v *watchVerdict) admitted() bool { return v.obstacle == mapping.WatchStatus{} }

// admit finds the kinds that a worker declares, and keeps checking that its caller may read them.
func (s *mapSession) admit(ctx context.Context, c *cluster.Cluster, caller StreamCaller, declared []roster.Declaration) {
	wake := make(chan struct{}, 1)
	verdicts, searches := make([]watchVerdict, len(declared)), make([]*cluster.Discovery, len(declared))
	for i, d := range declared {
		verdicts[i], searches[i] = watchVerdict{declaration: d, obstacle: mapping.Starting}, c.Discover(d.GVK(), wake)
		defer searches[i].Close()
	}
	ticker := time.NewTicker(recheckInterval)
	defer ticker.Stop()
	for judged := time.Now(); ; {
		for i := range verdicts {
			verdicts[i].judge(ctx, searches[i], caller)
		}
		// Watches that start together share one resync.
		patience := answerPatience
		if !slices.ContainsFunc(verdicts, func(v watchVerdict) bool { return v.obstacle == mapping.Starting }) {
			s.setVerdicts(verdicts)
			patience = failingPatience
		}
		if !slices.ContainsFunc(verdicts, func(v watchVerdict) bool { return !v.admitted() && !v.obstacle.Refused }) {
			judged = time.Now()
		} else if time.Since(judged) >= patience {
			s.Move()
		}
		select {
		case <-ctx.Done():
			return
		case <-wake:
		case <-ticker.C:
		}
	}
}

func (v *watchVerdict) judge(ctx context.Context, search *cluster.Discovery, caller StreamCaller) {
	resource, err := search.Answer()
	if err != nil {
		v.obstacle = mapping.DiscoveryStatus(v.declaration, err)
		return
	}
	if !resource.Namespaced {
		v.declaration.Namespace = ""
	}
	v.name = v.declaration.Name()
	switch err := caller.MayRead(ctx, resource.GVK.Group, resource.Plural, v.declaration.Namespace); {
	case err == nil:
		v.obstacle = mapping.WatchStatus{}
	case errors.Is(err, refusal.ErrDenied):
		v.obstacle = mapping.WatchStatus{State: activation.WatchPending, Reason: "CallerForbidden", Message: err.Error(), Refused: true}
	case !v.admitted() && !v.obstacle.Refused:
		// The check gave no answer. An earlier yes or no stays in force, so this applies only if there was
		// none.
		v.obstacle = mapping.WatchStatus{State: activation.WatchPending, Reason: "RightsUnknown", Message: err.Error()}
	}
}

func (s *mapSession) setVerdicts(verdicts []watchVerdict) {
	s.hub.mu.Lock()
	unchanged := s.verdicts != nil && slices.Equal(verdicts, s.verdicts)
	s.hub.mu.Unlock()
	if unchanged {
		return
	}
	w := &mapping.Worker{
		Link: s, Name: s.hello.GetWorker(), Revision: s.hello.GetRevision(), WantsResync: !s.hello.GetSkipRevisionResync(),
		Watches: map[string]roster.Declaration{},
	}
	var invalid error
	for _, v := range verdicts {
		if _, twice := w.Watches[v.name]; twice {
			invalid = refusal.New(refusal.ErrInvalid, "hello: the watch %s is declared twice", v.name)
		}
		if v.admitted() {
			w.Watches[v.name] = v.declaration
		} else if v.obstacle.Refused && w.Refusal == "" {
			w.Refusal = fmt.Sprintf("worker %s cannot have its watch of %s: %s", w.Name, v.declaration.Kind, v.obstacle.Message)
		}
	}
	s.hub.change(func() {
		if s.verdicts, s.worker = slices.Clone(verdicts), w; invalid != nil {
			s.end(invalid)
		}
	})
}
