package rule

import (
	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/queue"
)

// state is an object whose body is decoded when first read, and only then.
type state struct {
	*cache.Object
	decoded map[string]any
}

func stateOf(o *cache.Object) *state {
	if o == nil {
		return nil
	}
	return &state{Object: o}
}

// object is nil for a nil state.
func (s *state) object() *cache.Object {
	if s == nil {
		return nil
	}
	return s.Object
}

// body is nil for a nil state.
func (s *state) body() map[string]any {
	if s == nil {
		return nil
	}
	if s.decoded == nil {
		s.decoded = s.Body()
	}
	return s.decoded
}

// change is a create (before is nil), an update, or a delete (after is nil).
type change struct{ before, after *state }

// changesOf returns what a change amounts to: a delete and a create if the object
// was replaced. It does not compare versions, since some APIs repeat them.
func changesOf(c cache.Change) []change {
	before, after := stateOf(c.Old), stateOf(c.New)
	switch {
	case before == nil && after == nil:
		return nil
	case before == nil || after == nil:
	case before.UID != after.UID:
		return []change{{before: before}, {after: after}}
	}
	return []change{{before, after}}
}

func (c change) kind() (manifest.EventType, queue.CauseEvent) {
	switch {
	case c.before == nil:
		return manifest.EventCreate, queue.ByCreate
	case c.after == nil:
		return manifest.EventDelete, queue.ByDelete
	default:
		return manifest.EventUpdate, queue.ByUpdate
	}
}

// latest is the object's last known state.
func (c change) latest() *state {
	if c.after != nil {
		return c.after
	}
	return c.before
}

// states returns those of before and after that exist.
func (c change) states() []*state {
	if c.before == nil || c.after == nil {
		return []*state{c.latest()}
	}
	return []*state{c.before, c.after}
}
