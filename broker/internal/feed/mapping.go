package feed

import (
	"slices"

	"github.com/reconq/reconq/broker/internal/activation"
	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/rule"
)

// This file makes a source a checkpoint.ChangeMapper, by mapping for each of its inputs.

func (s *source) Lookups() (lookups []checkpoint.Position, ready bool) {
	d := s.driver
	var indexed []*activation.InputUse
	for _, in := range s.inputs {
		for _, other := range in.Lookups(s.Scope.Resource) {
			if other := d.needs.Input(other); !slices.Contains(indexed, other) {
				indexed = append(indexed, other)
			}
		}
	}
	// While the `for` kind is not served, changes map to no key. The store has to check that as a lookup too,
	// since another broker may see the kind.
	if in := d.needs.For(); in != nil && !in.Kind.Served() && !slices.Contains(indexed, in) {
		indexed = append(indexed, in)
	}
	for _, in := range indexed {
		if d.needs.AwaitsIndex(d.config.Clock(), in) {
			return nil, false
		}
		lookups = append(lookups, d.lookupsOf(in)...)
	}
	return lookups, true
}

func (s *source) Map(changes []cache.Change) []rule.Mapped {
	all := make([]rule.Mapped, len(changes))
	s.tally.outcomes = nil
	for _, in := range s.inputs {
		for i, mapped := range s.driver.mapper.Map(in.Input, changes) {
			join(&all[i], mapped)
			if dropped := len(mapped.Events) == 0 && !mapped.Merged && !in.Via; dropped || mapped.Err != nil {
				s.tally.outcomes = append(s.tally.outcomes, outcome{&in.Watch.Counts, dropped, mapped.Err})
			}
		}
	}
	return all
}

func (s *source) MapListed(c cache.Change) (all rule.Mapped) {
	for _, in := range s.inputs {
		mapped := s.driver.mapper.MapListed(in.Input, c)
		in.Watch.Counts.Fail(mapped.Err)
		join(&all, mapped)
	}
	return all
}

func join(all *rule.Mapped, more rule.Mapped) {
	if all.Resync = all.Resync || more.Resync; all.Events == nil {
		all.Events = more.Events
	} else {
		all.Events = append(all.Events, more.Events...)
	}
}
