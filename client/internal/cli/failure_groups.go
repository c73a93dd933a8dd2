package cli

import (
	"cmp"
	"slices"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	keysPerGroup = 5
	// maxGroups bounds memory when every key has an error of its own.
	maxGroups = 2000
)

// failureGroup is the failing keys that have one kind of error.
//
// It has two patterns, both from its first key, because a key's name may be in an
// error by chance: "web server down" is one error for the keys "web" and "db".
type failureGroup struct {
	byNumber, byName pattern
	namesDiffer      bool

	keys, parked, failures uint64
	worst                  []*reconqv1.KeyInfo
}

func (g *failureGroup) text() string {
	if g.namesDiffer {
		return g.byName.String()
	}
	return g.byNumber.String()
}

// grouping sorts any number of failing keys into groups, in bounded memory.
type grouping struct {
	groups []*failureGroup
	index  map[string]*failureGroup // by the fixed text of either pattern
	// others counts the keys of the groups that were trimmed.
	others uint64
}

func (s *grouping) add(k *reconqv1.KeyInfo) {
	byNumber, byName := patterns(k.GetLastError(), k.GetKey())
	g := cmp.Or(s.index[byNumber.fixed], s.index[byName.fixed])
	if g == nil {
		if len(s.groups) == maxGroups {
			s.trim(maxGroups / 2) // A common error may not have come up yet.
		}
		g = &failureGroup{byNumber: byNumber, byName: byName}
		s.insert(g)
	}
	g.namesDiffer = !g.byNumber.cover(byNumber) || g.namesDiffer
	g.byName.cover(byName)
	g.keys++
	g.failures += uint64(k.GetFailures())
	if k.GetState() == reconqv1.KeyState_KEY_STATE_PARKED {
		g.parked++
	}
	g.worst = append(g.worst, k)
	slices.SortFunc(g.worst, func(a, b *reconqv1.KeyInfo) int {
		return cmp.Or(cmp.Compare(b.GetFailures(), a.GetFailures()), cmp.Compare(a.GetKey(), b.GetKey()))
	})
	g.worst = g.worst[:min(len(g.worst), keysPerGroup)]
}

func (s *grouping) insert(g *failureGroup) {
	if s.index == nil {
		s.index = map[string]*failureGroup{}
	}
	s.groups = append(s.groups, g)
	s.index[g.byNumber.fixed], s.index[g.byName.fixed] = g, g
}

// trim keeps the n groups with the most failures, in that order.
func (s *grouping) trim(n int) {
	all := s.groups
	slices.SortFunc(all, func(a, b *failureGroup) int {
		return cmp.Or(cmp.Compare(b.failures, a.failures), cmp.Compare(b.keys, a.keys), cmp.Compare(a.byName.fixed, b.byName.fixed))
	})
	s.groups, s.index = nil, nil
	for i, g := range all {
		if i < n {
			s.insert(g)
		} else {
			s.others += g.keys
		}
	}
}
