package access

import (
	"sync"
	"time"

	"k8s.io/utils/lru"
)

// budgets limits how many reviews that do not end in a yes each party may cause. A review is charged
// before it is made, so that many concurrent ones cannot exceed the limit. A yes is then refunded, which a
// rate.Limiter cannot do.
type budgets struct {
	perSecond, burst float64

	mu      sync.Mutex
	byParty *lru.Cache
}

type budget struct {
	spent float64
	at    time.Time
}

func newBudgets(perSecond, burst float64) *budgets {
	return &budgets{perSecond: perSecond, burst: burst, byParty: lru.New(maxAnswers)}
}

func (all *budgets) pay(party string) bool { return all.add(party, 1) }

func (all *budgets) refund(party string) { all.add(party, -1) }

func (all *budgets) add(party string, cost float64) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	stored, _ := all.byParty.Get(party)
	b, _ := stored.(budget)
	now := time.Now()
	spent := max(0, b.spent-now.Sub(b.at).Seconds()*all.perSecond) + cost
	if spent > all.burst {
		return false
	}
	all.byParty.Add(party, budget{spent, now})
	return true
}
