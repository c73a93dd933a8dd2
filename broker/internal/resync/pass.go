package resync

import (
	"slices"

	"github.com/reconq/reconq/broker/internal/checkpoint"
)

// KeySource is the keys that a resync passes over.
type KeySource interface {
	// After returns up to limit keys that follow one, in byte order, and the versions of the
	// sources that they were read from.
	After(key string, limit int) ([]string, []checkpoint.Position)
}

// Walker is one broker's part in the resync under way. The zero value knows of none.
type Walker struct {
	at Progress
	// keys is nil until the first chunk of the resync that at names.
	keys KeySource
}

// Observe takes the resync's progress, as the store has reported it.
func (p *Walker) Observe(at Progress) {
	if at.ID != p.at.ID {
		p.keys = nil
	}
	p.at = at
}

// UnderWay reports whether there is a resync for this broker to continue.
func (p *Walker) UnderWay() bool { return p.at.ID != 0 }

// Next returns the next chunk, without its Revision. It calls open once for each resync.
func (p *Walker) Next(open func() KeySource, limit int) Chunk {
	if p.keys == nil {
		p.keys = open()
	}
	c := Chunk{From: p.at}
	c.Keys, c.Lookups = p.keys.After(p.at.After, limit)
	c.More = len(c.Keys) == limit
	return c
}

// Answered takes the store's answer to a chunk. After a refusal the resync is left to
// whichever broker is ahead, until the next Observe.
func (p *Walker) Answered(at Progress, verdict checkpoint.Verdict) {
	if verdict != checkpoint.Accepted {
		at = Progress{}
	} else if snapshot, ok := p.keys.(*snapshot); ok {
		// The lookups need checking only once. Any change that the snapshot lacks is applied after the resync
		// began, so that change's own events give its keys a run.
		snapshot.lookups = nil
	}
	p.Observe(at)
}

// Snapshot returns a fixed set of keys, which it takes over. They were read from sources
// at the given versions.
func Snapshot(keys []string, lookups []checkpoint.Position) KeySource {
	slices.Sort(keys)
	return &snapshot{slices.Compact(keys), lookups}
}

type snapshot struct {
	keys    []string
	lookups []checkpoint.Position
}

func (s *snapshot) After(key string, limit int) ([]string, []checkpoint.Position) {
	first, _ := slices.BinarySearch(s.keys, key+"\x00")
	rest := s.keys[first:]
	return rest[:min(len(rest), limit)], s.lookups
}
