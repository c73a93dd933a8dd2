package feed

import "time"

// behind returns, for each watch with changes that the store lacks, when the oldest
// of them came.
func (f *Feed) behind() (watches map[string]time.Time) {
	for s := range f.streams() {
		since := s.behindSince()
		if since.IsZero() {
			continue
		}
		if watches == nil {
			watches = map[string]time.Time{}
		}
		for _, in := range s.inputs {
			if known, ok := watches[in.Watch]; !ok || since.Before(known) {
				watches[in.Watch] = since
			}
		}
	}
	return watches
}

// behindSince also looks at what the stream has yet to read, since it reads nothing
// while the store is away. A bookmark is no change.
func (s *stream) behindSince() time.Time {
	switch {
	case s.work != nil && (s.work.gap || len(s.work.changes) > 0):
		return s.received
	case s.sub != nil:
		return s.sub.UnreadSince()
	}
	return time.Time{}
}
