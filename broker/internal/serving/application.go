package serving

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/reconq/reconq/broker/internal/dispatch"
	"github.com/reconq/reconq/broker/internal/mappers"
	"github.com/reconq/reconq/broker/internal/serving/reconqreport"
	"github.com/reconq/reconq/broker/internal/store"
)

const (
	// claimGrace is how long an application without a worker keeps its place.
	claimGrace = 15 * time.Second
	// idleLineInterval is how often a broker that knows of no application looks for one.
	// It has to know the line before a stopping broker sends it its workers.
	idleLineInterval = 9 * time.Second
)

// line has the applications that want a queue, by name. Every broker reports all that
// it knows of it, so that the order outlasts any one worker or broker.
type line map[string]claimTimes

// claimTimes holds the times of a reconqreport.Claim.
type claimTimes struct{ since, seen int64 }

// merge takes in what brokers have reported, and drops the applications that have gone.
func (l line) merge(reports map[string][]byte, now time.Time) {
	var claims []*reconqreport.Claim
	live := map[string]bool{}
	for _, data := range reports {
		var report reconqreport.Report
		if proto.Unmarshal(data, &report) != nil {
			continue
		}
		claims = append(claims, report.GetClaims()...)
		for _, w := range report.GetWorkers() {
			live[w.GetApplication()] = true
		}
	}
	claims = append(claims, l.claims()...)
	clear(l)
	for _, c := range claims {
		name, p := c.GetApplication(), claimTimes{c.GetSince(), c.GetSeen()}
		if live[name] {
			p.seen = now.UnixMicro()
		}
		if p.seen < now.Add(-claimGrace).UnixMicro() {
			continue
		}
		if known, ok := l[name]; ok {
			p = claimTimes{min(p.since, known.since), max(p.seen, known.seen)}
		}
		l[name] = p
	}
}

// join puts the applications that are not in the line at its end, whatever the other
// brokers' clocks say, and reports whether there was one.
func (l line) join(names []string, now time.Time) (joined bool) {
	for _, name := range names {
		if p, ok := l[name]; ok {
			// A worker that only maps is in no report.
			l[name] = claimTimes{p.since, now.UnixMicro()}
			continue
		}
		since := now.UnixMicro()
		for _, p := range l {
			since = max(since, p.since+1)
		}
		l[name], joined = claimTimes{since, now.UnixMicro()}, true
	}
	return joined
}

// renew starts every application's grace again.
func (l line) renew(now time.Time) {
	for name, p := range l {
		l[name] = claimTimes{p.since, now.UnixMicro()}
	}
}

func (l line) first() (first string) {
	for name, p := range l {
		if best := l[first]; first == "" || p.since < best.since || p.since == best.since && name < first {
			first = name
		}
	}
	return first
}

func (l line) claims() (claims []*reconqreport.Claim) {
	for name, p := range l {
		claims = append(claims, &reconqreport.Claim{Application: name, Since: p.since, Seen: p.seen})
	}
	return claims
}

// ReadApplication returns the application that gets a queue's keys by its brokers' reports, if any.
func ReadApplication(reports map[string][]byte) string {
	l := line{}
	l.merge(reports, time.Now())
	return l.first()
}

// applications keeps this broker's copy of the line, and gives the queue to the first in it.
type applications struct {
	dispatcher *dispatch.Dispatcher
	mappers    *mappers.Hub
	store      store.Members
	report     func(context.Context) (int64, error)
	// lineRead is when the other brokers' claims were last read. Only the queue's goroutine uses it.
	lineRead time.Time

	mu sync.Mutex
	// line is replaced and never changed.
	line line
}

// local returns the applications that have workers on this broker.
func (a *applications) local() []string {
	return slices.Concat(a.dispatcher.Applications(), a.mappers.Applications())
}

func (a *applications) currentLine() line {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.line
}

// choose gives the keys to the first application in the line. A broker that adds
// to the line reports that and reads again before it chooses, so that of two brokers that
// do so at once, at least one sees the other.
func (a *applications) choose(ctx context.Context, read readReports) error {
	if len(a.currentLine()) == 0 && len(a.local()) == 0 && time.Since(a.lineRead) < idleLineInterval {
		return nil
	}
	for reports, err := read(); ; reports, err = a.store.Reports(ctx) {
		if err != nil {
			return err
		}
		l, now := line{}, time.Now()
		maps.Copy(l, a.currentLine())
		if now.Sub(a.lineRead) > idleLineInterval {
			// The store was away, and the other brokers may not have reported again yet.
			l.renew(now)
		}
		l.merge(reports, now)
		joined := l.join(a.local(), now)
		a.lineRead = now
		a.mu.Lock()
		a.line = l
		a.mu.Unlock()
		if !joined {
			a.dispatcher.SetApplication(l.first())
			a.mappers.SetApplication(l.first())
			return nil
		}
		if _, err := a.report(ctx); err != nil {
			return err
		}
	}
}
