package objects

import (
	"cmp"
	"maps"
	"slices"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/convert"
	"github.com/reconq/reconq/broker/internal/roster"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// ReadOutcome is one way in which a queue's reads have ended.
type ReadOutcome struct {
	Queue string
	// Word is "answered", or says why the broker did not answer from what it holds.
	Word string
}

// count records a read. The reason is empty if it was answered, and h is nil if no view was asked.
func (s *Service) count(q SharedQueue, h *hold, reason string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts[ReadOutcome{q.Name, cmp.Or(reason, "answered")}]++
	switch {
	case h == nil:
	case reason == "":
		h.answered++
	default:
		h.unanswered++
	}
}

// Counts returns how many reads have had each outcome.
func (s *Service) Counts() map[ReadOutcome]uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.counts)
}

// Held describes the scopes that are held for a queue's reads, in a fixed order.
func (s *Service) Held(queue string) (all []*pb.HeldScope) {
	held := map[*view]*pb.HeldScope{}
	s.mu.Lock()
	for _, a := range s.accounts {
		for name, h := range a.holds {
			if name.queue == queue {
				sum := cmp.Or(held[h.view], &pb.HeldScope{})
				sum.Reads, sum.Unanswered, held[h.view] = sum.GetReads()+h.answered, sum.GetUnanswered()+h.unanswered, sum
			}
		}
	}
	s.mu.Unlock()
	byName := func(a, b *view) int { return cmp.Compare(a.declaration().Name(), b.declaration().Name()) }
	for _, v := range slices.SortedFunc(maps.Keys(held), byName) {
		v.describe(held[v])
		all = append(all, held[v])
	}
	return all
}

func (v *view) declaration() roster.Declaration {
	apiVersion, kind := v.scope.Resource.GVK.ToAPIVersionAndKind()
	return roster.Declaration{
		APIVersion: apiVersion, Kind: kind, Namespace: v.scope.Namespace,
		LabelSelector: v.scope.LabelSelector, FieldSelector: v.scope.FieldSelector, Form: v.scope.Form,
	}
}

func (v *view) describe(into *pb.HeldScope) {
	v.mu.Lock()
	defer v.mu.Unlock()
	obstacle := v.obstacle()
	into.Scope, into.Objects = convert.Scope(v.declaration()), uint64(len(v.objects))
	into.Reason, into.Message = obstacle.GetUnanswered(), obstacle.GetMessage()
	switch status := v.subscription.Status(); {
	case obstacle == nil:
		into.State = pb.WatchState_WATCH_STATE_ACTIVE
	case v.listed && (status.State == cache.Retrying || status.Outdated):
		into.State = pb.WatchState_WATCH_STATE_RETRYING
	default:
		into.State = pb.WatchState_WATCH_STATE_PENDING
	}
}
