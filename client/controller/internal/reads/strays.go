package reads

import (
	"slices"
	"sync"
)

// backgroundResources are written all the time by a manager itself, and so are no run's writes.
var backgroundResources = []string{"events", "events.events.k8s.io", "leases.coordination.k8s.io"}

// strays are the writes whose context was not a run's. Any run in progress may have made them.
type strays struct {
	mu    sync.Mutex
	added uint64
	// latest and latestUnversioned hold, by resource, the value of added after the last write and after
	// the last write without a version.
	latest, latestUnversioned map[string]uint64
}

func (s *strays) add(resource string, unversioned bool) {
	if slices.Contains(backgroundResources, resource) {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.added == 0 {
		s.latest, s.latestUnversioned = map[string]uint64{}, map[string]uint64{}
	}
	s.added++
	s.latest[resource] = s.added
	if unversioned {
		s.latestUnversioned[resource] = s.added
	}
}

func (s *strays) count() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.added
}

// since returns the resources that were written after a count, and whether any such write gave no version.
func (s *strays) since(count uint64) (unversioned map[string]bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.added == count {
		return nil
	}
	unversioned = map[string]bool{}
	for resource, latest := range s.latest {
		if latest > count {
			unversioned[resource] = s.latestUnversioned[resource] > count
		}
	}
	return unversioned
}
