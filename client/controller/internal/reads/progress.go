package reads

import (
	"slices"
	"sync"

	toolscache "k8s.io/client-go/tools/cache"
)

// reflectorProgress knows the version up to which an informer's store holds every event. The
// informer's LastSyncResourceVersion runs ahead of that, because a queue lies between
// its reflector and its store, and the store has no version before client-go v0.36.
//
// So each event, bookmark or list that the reflector receives is kept here as a step, until it is seen to
// be in the store. The queue keeps its order, so when one step is stored, all earlier steps are too.
type reflectorProgress struct {
	// store is set before the informer starts, and so is floor in a stateless worker.
	store toolscache.Store
	floor *floor

	mu      sync.Mutex
	reached string
	pending []storeStep
	// lists counts the lists that the reflector has received.
	lists int
}

// storeStep is something that the reflector was given, and that brings the store to a version.
type storeStep struct {
	kind    stepKind
	version string
	// size is the number of objects in a list, and unseen are those not yet found in the store.
	size   int
	unseen []listed
}

type stepKind int

const (
	// An eventStep is stored once a handler has been told of it.
	eventStep stepKind = iota
	// A bookmarkStep is stored once all earlier steps are.
	bookmarkStep
	// A listStep is stored once all earlier steps are, and the store holds its objects and
	// no others. Handlers cannot tell, since they hear nothing of what a list leaves unchanged.
	listStep
)

// listed is one object of a list.
type listed struct{ key, version string }

// follow starts tracking what the informer stores. It must be called before the informer starts.
func (p *reflectorProgress) follow(informer toolscache.SharedInformer) error {
	p.store = informer.GetStore()
	_, err := informer.AddEventHandlerWithResyncPeriod(toolscache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(object any, inFirstList bool) {
			if !inFirstList {
				p.handled(object)
			}
		},
		UpdateFunc: func(_, object any) { p.handled(object) },
		DeleteFunc: p.handled,
	}, 0)
	return err
}

// expect records a step. It must be called before the reflector receives the step.
func (p *reflectorProgress) expect(s storeStep) {
	if s.version == "" {
		return // Some aggregated APIs have no versions.
	}
	if p.floor != nil && s.kind != bookmarkStep {
		p.floor.raise(s.version)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pending = append(p.pending, s); s.kind == listStep {
		p.lists++
	}
	if s.kind != eventStep {
		p.advance() // This frees the last list, even if no run ever asks for the position.
	}
}

// handled takes note of an object that a handler was given. One that came from a list
// matches no pending event, and proves nothing, since a list is not in order of version.
func (p *reflectorProgress) handled(object any) {
	version := versionOf(object)
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.IndexFunc(p.pending, func(s storeStep) bool { return s.kind == eventStep && s.version == version }); i >= 0 {
		p.reach(i)
	}
}

// position returns the version up to which the store has every event, or "" until the first list is stored.
func (p *reflectorProgress) position() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.advance()
	return p.reached
}

func (p *reflectorProgress) listCount() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lists
}

// advance completes the leading bookmarks and stored lists. It stops at the first pending event.
func (p *reflectorProgress) advance() {
	for len(p.pending) > 0 {
		if next := &p.pending[0]; next.kind == eventStep || next.kind == listStep && !p.holds(next) {
			return
		}
		p.reach(0)
	}
}

func (p *reflectorProgress) reach(i int) {
	p.reached = p.pending[i].version
	clear(p.pending[:i+1])
	p.pending = p.pending[i+1:]
}

// holds reports whether the store equals a list. It goes on from where it last stopped.
func (p *reflectorProgress) holds(list *storeStep) bool {
	for ; len(list.unseen) > 0; list.unseen = list.unseen[1:] {
		want := list.unseen[0]
		if object, found, err := p.store.GetByKey(want.key); err != nil || !found || versionOf(object) != want.version {
			return false
		}
	}
	return len(p.store.ListKeys()) == list.size
}
