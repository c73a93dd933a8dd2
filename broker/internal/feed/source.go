package feed

import (
	"context"

	"github.com/reconq/reconq/broker/internal/activation"
	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/follow"
)

// source is a scope whose changes the queue's rules map.
type source struct {
	*follow.Follower
	driver *Driver
	inputs []*activation.InputUse
	// lags says that the store refused the last batch because an index was behind.
	lags bool

	tally tally
}

func newSource(d *Driver, name string, scope cache.Scope) *source {
	s := &source{Follower: follow.New(&d.config.Surroundings, name, scope, d.leftovers[name]), driver: d}
	s.OnUpdate = s.index
	return s
}

// addInput makes the source serve an input.
func (s *source) addInput(in *activation.InputUse) {
	s.inputs, in.Sources = append(s.inputs, in), append(in.Sources, s)
	s.Full = s.Full || in.NeedsBody(s.Scope.Resource)
}

func (s *source) index(u *cache.Update) {
	indexes := s.driver.mapper.Indexes
	for _, in := range s.inputs {
		counts := &in.Watch.Counts
		if u.Listed {
			counts.Fail(indexes.Replace(in.Input, s.Scope.Namespace, u.Objects))
			continue
		}
		for _, c := range u.Changes {
			counts.Fail(indexes.Apply(in.Input, c))
		}
		if !in.Via {
			counts.Events += uint64(len(u.Changes))
		}
	}
}

// commit makes the call to the store that the tracker wants, and reports whether there may
// be more to do at once.
func (s *source) commit(ctx context.Context, revision int64) (moved bool, err error) {
	c := &s.driver.config
	if forgot, err := s.ForgetIfRestored(ctx); forgot || err != nil {
		s.driver.Refresh()
		return forgot, err
	}
	b, ok := s.Tracker.Next(c.Clock(), s)
	if s.lags = s.lags && ok; !ok {
		return false, nil
	}
	b.Revision = revision
	spans := c.Telemetry.StartEvents(b.Events)
	answer, err := c.Store.Apply(ctx, b)
	if err != nil {
		return false, err
	}
	spans.EndTaken(&b, &answer)
	if s.lags = answer.Verdict == checkpoint.Lagging; answer.Verdict == checkpoint.Accepted && !b.Pass.More {
		s.tally.stored()
		if b.Gap {
			// The gap has asked for a resync.
			s.driver.Refresh()
		}
	}
	return s.Answered(&b, &answer), nil
}
