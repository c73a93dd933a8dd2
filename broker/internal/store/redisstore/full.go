package redisstore

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
)

// errorNotKept takes the place of a longer error while Redis is full. lua/reindex.lua has the same text.
const errorNotKept = "(not kept: Redis is full)"

// fullPeriod is how long Redis counts as full after it has refused a call for lack of memory. Storing long
// errors again any sooner would use up the memory that truncating them has freed for events.
const fullPeriod = 10 * time.Minute

// fullness remembers that Redis has been out of memory.
type fullness struct{ refusedAt atomic.Pointer[time.Time] }

func (f *fullness) note(err error) {
	if errors.Is(err, queue.ErrOutOfMemory) {
		f.refusedAt.Store(new(time.Now()))
	}
}

func (f *fullness) isFull() bool {
	at := f.refusedAt.Load()
	return at != nil && time.Since(*at) < fullPeriod
}

func hasLongError(o queue.Outcome) bool { return len(o.Error) > len(errorNotKept) }

func withoutLongErrors(outcomes []queue.Outcome) []queue.Outcome {
	outcomes = slices.Clone(outcomes)
	for i := range outcomes {
		if hasLongError(outcomes[i]) {
			outcomes[i].Error = errorNotKept
		}
	}
	return outcomes
}
