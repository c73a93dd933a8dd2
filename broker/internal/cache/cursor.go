package cache

import "time"

// This file moves a subscription's cursor. The caller holds the pool's lock.

// advance moves the cursor past either an update or a listing.
func (s *Subscription) advance(limit int) (u Update, list *pendingList, ok bool) {
	switch {
	case s.phase == closed:
	case s.phase != following:
		list = s.owedList()
	case s.hasUnread():
		u.Changes, s.cursor, s.at = s.history.read(s.cursor, limit)
		u.Version, ok = s.at.version, true
		s.missed.forgetUpTo(s.at, s.restores)
	case s.history == s.cache.history:
	case s.replaying():
		s.replay.start()
	default:
		list = s.newestList()
	}
	if !ok && list == nil {
		return Update{}, nil, false
	}
	s.phase, s.from, s.unreadSince = following, "", time.Time{}
	s.rejoin()
	s.pool.merge(s)
	if s.replay != nil {
		s.replay.start()
		poke(s.replay.room)
	}
	if s.hasUnread() || s.history != s.cache.history {
		poke(s.wake)
	}
	return u, list, true
}

func (s *Subscription) hasUnread() bool {
	return s.cursor < s.history.end() || s.at != s.history.head
}

// replaying reports whether a replay may still bring the subscriber changes.
func (s *Subscription) replaying() bool {
	return s.replay != nil && s.replay.state != replayFailed && s.canReplay()
}

// canReplay reports whether the server may still have the subscriber's history. That of a
// removed kind is gone, and waiting for it would hold back the deletes that the cache saw.
func (s *Subscription) canReplay() bool {
	return !s.pool.unordered && s.restores == s.pool.restores && s.cache.status.Reason != ReasonNotServed
}

// owedList returns the list for a subscriber that is starting or rewinding, or nil if it has to wait for the
// server.
func (s *Subscription) owedList() *pendingList {
	h, from, missed := s.cache.history, position{version: s.from}, s.missed
	switch {
	case h == nil:
		return nil
	case !ordered(s.from), s.pool.unordered, s.restores != s.pool.restores:
		return s.newestList()
	case s.pool.outdated(h):
		return nil
	case h.reaches(from):
		if h.head.before(from) {
			from = h.head
		}
		// The checkpoint may have passed a delete in a gap, so a new subscriber reads all that came since it joined.
		if owed := s.firstOwed(h); s.phase == starting && owed.before(from) {
			from = owed
		}
		s.enter(from)
	case !s.canReplay():
		return s.newestList()
	case s.replay == nil:
		s.replay = newReplay(s, nil)
		s.replay.start()
		return nil
	case s.replay.history != nil:
		s.history, s.cursor, s.at = s.replay.history, 0, from
	case s.replaying():
		return nil
	default:
		return s.newestList()
	}
	list := &pendingList{state: s.history.stateAt(s.cursor), version: s.at.version}
	if s.phase == starting {
		list.deleted = missed.objects()
	}
	return list
}

// firstOwed returns the oldest position of a history that is not from before the subscription began.
func (s *Subscription) firstOwed(h *changeLog) position {
	if h.reaches(s.joinedAt) {
		return s.joinedAt
	}
	return h.base
}

// newestList moves the cursor to the cache's newest state, and lists that. It returns
// nil while that state is from before a restore, or is behind the subscriber's own.
func (s *Subscription) newestList() *pendingList {
	h, p := s.cache.history, s.pool
	if p.outdated(h) || !p.unordered && h.restores == s.restores && before(h.head.version, s.at.version) {
		return nil
	}
	list := &pendingList{state: h.stateAt(h.end()), version: h.head.version}
	if s.phase != starting {
		if s.history != h {
			s.keepDeletes(s.history, s.history.log)
		}
		list.reached, list.restored = s.history.stateAt(s.cursor), h.restores != s.restores
	}
	s.keepDeletes(h, h.log)
	list.deleted = s.missed.objects()
	s.enter(h.head)
	return list
}

// enter puts the cursor in the cache's history, at a position that the log reaches.
func (s *Subscription) enter(at position) {
	h := s.cache.history
	s.history, s.cursor, s.at, s.restores = h, h.cursorAfter(at), at, h.restores
	s.missed = missedDeletes{}
	s.endReplay()
}

// canEnter reports whether the subscriber could carry on in a history and miss nothing.
func (s *Subscription) canEnter(h *changeLog) bool {
	return s.phase == following && !s.pool.unordered && h.restores == s.restores && h.continues(s.at)
}

// rejoin ends a replay that has brought the subscriber to the cache's log.
func (s *Subscription) rejoin() {
	if s.replay != nil && s.canEnter(s.cache.history) {
		s.enter(s.at)
	}
}

func (s *Subscription) endReplay() {
	if s.replay != nil {
		s.replay.stop()
		s.replay = nil
	}
}

// beforeDrop is called before the cache drops the oldest entry of its history. A
// subscriber that has yet to read that entry gets a private copy of its state.
func (s *Subscription) beforeDrop(h *changeLog) {
	s.keepDeletes(h, h.log[:1])
	if s.history != h || s.cursor > h.first {
		return
	}
	if s.unreadSince.IsZero() {
		s.unreadSince = h.log[0].received
	}
	s.history, s.cursor = newChangeLog(h.stateAt(s.cursor), s.at, s.restores), 0
	// A watch starts after a version, so it cannot bring a further change at that version.
	if s.phase == following && h.log[0].certain() {
		s.replay = newReplay(s, s.history)
	}
}

// keepDeletes remembers the deletes among entries of h that the subscriber has not read.
func (s *Subscription) keepDeletes(h *changeLog, entries []logEntry) {
	opts, overflowed, read := s.pool.set.opts, s.missed.overflowed, s.at
	if s.phase == starting {
		read = s.joinedAt
	}
	for _, e := range entries {
		if h.restores != s.restores || read == (position{}) || read.before(e.at) {
			s.missed.add(e, h.restores, opts)
		}
	}
	if s.missed.overflowed && !overflowed {
		opts.Logger.Warn("a reader is too far behind to keep all deletes for it; if the API server forgets them too, "+
			"objects that were both created and deleted meanwhile go unreported", "source", s.pool.scope.String())
	}
}
