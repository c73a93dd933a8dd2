package dispatch

import (
	"fmt"
	"slices"

	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// fit holds the application and the kinds that a worker has named, and how they compare with the queue's.
type fit struct {
	application string
	// admitted says that the worker may be given keys. If not, heldBack tells it why,
	// or is nil for the moment that it takes to choose an application.
	admitted bool
	heldBack *pb.QueueStatus

	// kinds are those that the worker watches, and missing those of them that the spec does not.
	kinds, missing []string
}

func (f *fit) admit(chosen string) {
	f.admitted, f.heldBack = f.application == "" || f.application == chosen, nil
	if !f.admitted && chosen != "" {
		f.heldBack = &pb.QueueStatus{
			State: pb.QueueState_QUEUE_STATE_PENDING, Reason: "OtherApplication",
			Message: fmt.Sprintf("application %q had this queue first, so %q gets no keys until that one's workers have gone; "+
				"give each a queue of its own, or name no application to share this one", chosen, f.application),
		}
	}
}

func (f *fit) compare(watched map[string]bool) {
	f.missing = slices.DeleteFunc(slices.Clone(f.kinds), func(kind string) bool { return watched == nil || watched[kind] })
}

// SetApplication says which application's workers get keys, beside those that name none.
func (d *Dispatcher) SetApplication(name string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if name == d.application {
		return
	}
	d.application = name
	for _, s := range d.sessions {
		s.admit(name)
	}
	poke(d.news)
}

// Applications returns those that the open streams have named, the first to connect first.
func (d *Dispatcher) Applications() (names []string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range d.sessions {
		if !s.gone && s.application != "" && !slices.Contains(names, s.application) {
			names = append(names, s.application)
		}
	}
	return names
}

// SetWatched gives the kinds that the spec watches, as "Kind.group", or nil if they are not known.
func (d *Dispatcher) SetWatched(kinds map[string]bool) {
	d.set(func() {
		d.watched = kinds
		for _, s := range d.sessions {
			s.compare(kinds)
		}
	})
}
