package checkpoint

import (
	"cmp"
	"slices"
	"time"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/rule"
)

const (
	// pauseFactor sets how long an object waits after a fan-out, as a multiple of the time that the fan-out
	// took. So one busy object takes at most about a quarter of the store's time.
	pauseFactor = 3
	maxPause    = 2 * time.Second
)

// pause delays further changes of objects that have just fanned out, so that several can be merged. It ends
// early if a change to any other object gives a key.
type pause struct {
	objects map[string]bool
	until   time.Time
	// checked is how many of the waiting changes are known not to end the pause.
	checked int
}

// begin starts a pause if the plan that has just ended had fan-outs.
func (p *pause) begin(now time.Time, ended *plan) {
	*p = pause{}
	if len(ended.fanOuts) == 0 {
		return
	}
	p.objects, p.until = map[string]bool{}, now.Add(min(pauseFactor*now.Sub(ended.started), maxPause))
	for _, c := range ended.fanOuts {
		p.objects[objectOf(c)] = true
	}
}

// holds reports whether the waiting changes should go on waiting.
func (p *pause) holds(now time.Time, waiting []cache.Change, batchSize int, m ChangeMapper) bool {
	if !now.Before(p.until) || len(waiting) >= batchSize {
		return false
	}
	others := slices.DeleteFunc(slices.Clone(waiting[p.checked:]), func(c cache.Change) bool { return p.objects[objectOf(c)] })
	p.checked = len(waiting)
	if slices.ContainsFunc(m.Map(others), func(mapped rule.Mapped) bool { return len(mapped.Events) > 0 }) {
		*p = pause{}
		return false
	}
	return true
}

func objectOf(c cache.Change) string { return cmp.Or(c.New, c.Old).Key() }
