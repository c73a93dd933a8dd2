package history

import (
	"slices"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
)

const (
	// maxPendingRuns bounds the runs that wait to be stored. Past it, runs are skipped.
	maxPendingRuns = 8192
	// maxOpenRuns bounds each generation of the runs that are stored without their ends.
	maxOpenRuns = 1 << 16
)

// pendingRun is what one broker has seen of a run: its start, its end, or both.
type pendingRun struct {
	token     uint64
	startedAt queue.Time
	start     *start
	end       *end
}

type start struct {
	queue.Delivery
	worker string
}

type end struct {
	queue.Outcome
	ran time.Duration
}

// pendingKey has a key's latest runs that are not stored yet. starts also counts the earlier ones.
type pendingKey struct {
	name   string
	runs   []pendingRun
	starts int
	latest queue.Time
}

// pending holds the keys that wait to be stored, the longest waiting first. A key has one entry however
// often it runs, so a busy key does not push out the others.
type pending struct {
	byName  map[string]*pendingKey
	line    []*pendingKey
	runs    int
	skipped int64
	// lastKept is the token of the latest run whose start was not skipped.
	lastKept uint64
	// open and openBefore hold the tokens of runs that were taken for storing before they ended. When open
	// is full it replaces openBefore, which eventually drops the runs whose ends went to another broker.
	open, openBefore map[uint64]bool
}

func newPending() pending { return pending{byName: map[string]*pendingKey{}, open: map[uint64]bool{}} }

func (p *pending) key(name string) *pendingKey {
	k := p.byName[name]
	if k == nil {
		k = &pendingKey{name: name}
		p.byName[name], p.line = k, append(p.line, k)
	}
	return k
}

func (p *pending) add(k *pendingKey, r pendingRun, now queue.Time, runsPerKey int) {
	over := max(0, len(k.runs)+1-runsPerKey)
	k.runs, k.latest, p.runs = append(slices.Delete(k.runs, 0, over), r), now, p.runs+1-over
}

func (p *pending) started(d *queue.Delivery, worker string, now queue.Time, runsPerKey int) {
	if p.runs >= maxPendingRuns {
		if k := p.byName[d.Key]; k == nil || len(k.runs) < runsPerKey {
			p.skipped++
			return
		}
	}
	k := p.key(d.Key)
	k.starts, p.lastKept = k.starts+1, max(p.lastKept, d.Token)
	p.add(k, pendingRun{token: d.Token, startedAt: now, start: &start{*d, worker}}, now, runsPerKey)
}

func (p *pending) ended(o *queue.Outcome, ran time.Duration, now queue.Time, runsPerKey int) {
	if p.runs >= maxPendingRuns/2 && o.Token > p.lastKept {
		return
	}
	if k := p.byName[o.Key]; k != nil {
		if i := slices.IndexFunc(k.runs, func(r pendingRun) bool { return r.token == o.Token }); i >= 0 {
			k.runs[i].end = &end{*o, ran}
			return
		}
	}
	// Any other run began on another broker or, if there is little room, has probably been skipped.
	if p.runs < maxPendingRuns/2 || p.runs < 2*maxPendingRuns && (p.open[o.Token] || p.openBefore[o.Token]) {
		delete(p.open, o.Token)
		p.add(p.key(o.Key), pendingRun{token: o.Token, startedAt: now.Add(-ran), end: &end{*o, ran}}, now, runsPerKey)
	}
}

// take removes up to n keys.
func (p *pending) take(n int) []*pendingKey {
	taken := slices.Clone(p.line[:min(n, len(p.line))])
	clear(p.line[:len(taken)])
	p.line = p.line[len(taken):]
	for _, k := range taken {
		delete(p.byName, k.name)
		p.runs -= len(k.runs)
		for i := range k.runs {
			if k.runs[i].end == nil {
				p.open[k.runs[i].token] = true
			}
		}
	}
	if len(p.open) >= maxOpenRuns {
		p.open, p.openBefore = map[uint64]bool{}, p.open
	}
	return taken
}
