package cache

import (
	"maps"
	"slices"
	"time"
)

// SubscribeOptions says what a subscriber needs.
type SubscribeOptions struct {
	// Full asks for whole objects. Otherwise they have metadata alone. It matters
	// only in the form ForRules.
	Full bool
	// From is a checkpoint. The first update is then the state at or before it,
	// unless that history is gone. Without From it is the newest state at hand.
	From string
	// Wake is poked, without blocking, when Next or Status has news. It needs a
	// buffer, and several subscriptions may share it.
	Wake chan<- struct{}
}

// phase says what kind of update a subscriber gets next.
type phase int

const (
	// starting means that the subscriber has had no update, and is owed a list.
	starting phase = iota
	// following means that it reads changes, as far as the history is unbroken.
	following
	// rewinding means that it has asked for another list.
	rewinding
	// closed means that it gets nothing more.
	closed
)

// Subscription is a cursor on the history of a scope. It is safe for concurrent use.
type Subscription struct {
	pool *pool
	full bool
	wake chan<- struct{}

	// The rest is guarded by pool.mu.
	cache *cache
	phase phase
	// from, if set, is the newest version that the subscriber's next list should have.
	from string

	// The subscriber has read history up to cursor, and at is the position of that cursor. history is the
	// cache's current one, one that the cache had before a relist, or a private one. It is nil while starting,
	// and its log never drops the entry at cursor.
	history *changeLog
	cursor  int
	at      position
	// joinedAt is where the cache stood when the subscription began, or zero if it had no current list. The
	// subscriber is told of the deletes since.
	joinedAt position
	// restores is the pool's count of restores that at and from belong to.
	restores int
	// replay is set while a private history is being fetched from the server.
	replay *replay
	missed missedDeletes

	// unreadSince is when the oldest unread entry was received. It is kept here because the log may drop that
	// entry.
	unreadSince time.Time
	restarts    int
}

// Next returns the next update if there is one, without waiting. Unless it is
// listed it has at most limit changes, or the two of one replaced object.
func (s *Subscription) Next(limit int) (Update, bool) {
	s.pool.mu.Lock()
	u, list, ok := s.advance(limit)
	unordered := s.pool.unordered
	s.pool.mu.Unlock()

	if list != nil {
		u = list.update(s.full)
	}
	if !s.full {
		u.keepMetadataOnly()
	}
	if unordered {
		u.dropVersions()
	}
	return u, ok
}

// Rewind makes the next update a listed one. If the history allows, that is the
// state at or before from, without Changes, and the changes since then follow again.
// Otherwise, or if from is empty, it is the newest state at hand, with the
// difference from the state that the subscriber had reached.
func (s *Subscription) Rewind(from string) {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if s.phase == following {
		s.phase = rewinding
	}
	s.from = from
	s.endReplay()
	poke(s.wake)
}

// UnreadSince returns when the oldest change or list that Next has yet to return was
// received, or the zero time. Where the log does not tell, that is when it was first asked.
func (s *Subscription) UnreadSince() time.Time {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	switch h := s.history; {
	case s.phase == closed || s.cache.history == nil || !s.unreadSince.IsZero():
	case s.phase != following:
		s.unreadSince = time.Now()
	case s.cursor < h.end():
		s.unreadSince = h.log[s.cursor-h.first].received
	case h != s.cache.history && !s.replaying():
		s.unreadSince = time.Now()
	}
	return s.unreadSince
}

// List returns the newest state at hand, sorted by namespace and name, however far
// Next has got. The version is empty before the first list, and if the scope's
// versions have no order.
func (s *Subscription) List() (objects []*Object, version string) {
	s.pool.mu.Lock()
	if h := s.cache.history; h != nil {
		objects = slices.Collect(maps.Values(h.objects))
		if !s.pool.unordered {
			version = h.head.version
		}
	}
	s.pool.mu.Unlock()
	for i, o := range objects {
		objects[i] = s.view(o)
	}
	slices.SortFunc(objects, compareKeys)
	return objects, version
}

// Get returns one of the objects that List would, or nil.
func (s *Subscription) Get(namespace, name string) *Object {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	if h := s.cache.history; h != nil {
		return s.view(h.objects[objectKey{namespace, name}])
	}
	return nil
}

// view returns an object in the subscriber's form.
func (s *Subscription) view(o *Object) *Object {
	if s.full {
		return o
	}
	return o.metadataOnly()
}

// Status describes the list and watch that serve the subscription.
func (s *Subscription) Status() SubscriptionStatus {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	status := s.cache.status
	if h := s.cache.history; h != nil {
		status.Objects, status.Outdated = len(h.objects), s.pool.outdated(h)
	}
	status.Restarts = s.restarts
	return status
}

// Close ends the subscription, and its list and watch if nobody else uses them.
// It may be repeated.
func (s *Subscription) Close() {
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.phase == closed {
		return
	}
	s.endReplay()
	s.phase, s.history, s.missed = closed, nil, missedDeletes{}
	p.leave(s)
	p.set.releasePool(p)
}

func poke(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
