package storetest

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/store"
)

// There are few keys and round durations, so that things collide.
var (
	keys    = []string{"a/1", "a/2", "a/3", "a/4", "a/5", "b/1", "b/2", "B/1", "c/x/y", "node", "other", "é/1"}
	groups  = []string{"a", "b", "", "é", "B", "c"}
	sources = []string{"pods", "sites"}
)

func pick[T any](h *randomRun, values ...T) T { return values[h.rand.IntN(len(values))] }

// some returns up to n values.
func some[T any](h *randomRun, n int, value func() T) []T {
	values := make([]T, h.rand.IntN(n+1))
	for i := range values {
		values[i] = value()
	}
	return values
}

// maybe returns the value, or two times in three the zero one.
func maybe[T any](h *randomRun, value T) (result T) {
	if h.oneIn(3) {
		return value
	}
	return result
}

func (h *randomRun) oneIn(n int) bool { return h.rand.IntN(n) == 0 }
func (h *randomRun) key() string      { return pick(h, keys...) }
func (h *randomRun) group() string    { return pick(h, groups...) }
func (h *randomRun) priority() int {
	return pick(h, 0, 0, 0, 0, 1, -1, queue.MinPriority, queue.MaxPriority)
}

func (h *randomRun) duration() time.Duration {
	return pick(h, time.Microsecond, 333*time.Millisecond, time.Second, time.Second, 2*time.Second, 5*time.Second)
}

func (h *randomRun) version() string { return strconv.Itoa(1 + h.rand.IntN(len(h.log))) }

func (h *randomRun) readVersions() []queue.ReadVersion {
	return some(h, 1, func() queue.ReadVersion {
		return queue.ReadVersion{Resource: pick(h, sources...), Version: h.version()}
	})
}

func (h *randomRun) randomPolicy() queue.Policy {
	rate := func() queue.Rate { return queue.Rate{Limit: pick(h, 1, 3), Period: h.duration(), Burst: pick(h, 1, 4)} }
	p := queue.Policy{
		InitialDelay: h.duration(), MaxDelay: pick(h, 5*time.Second, time.Minute), JitterPercent: pick(h, 0, 10, 100),
		MaxAttempts: maybe(h, 3), RequeueJitterPercent: maybe(h, 33),
		LeaseTTL: pick(h, 3*time.Second, 15*time.Second), RunTimeout: maybe(h, 5*time.Second),
		ParkedTTL: pick(h, 5*time.Second, time.Hour), MaxKeys: pick(h, 9, 100, 100),
		MinInterval: maybe(h, h.duration()), RateLimit: maybe(h, rate()), RetryRateLimit: maybe(h, rate()),
		MaxInFlight: maybe(h, 4), RetryMaxInFlight: maybe(h, 1), Fairness: pick(h, queue.Unfair, queue.FairByNamespace),
	}
	if h.oneIn(4) {
		p.RateLimit, p.RetryRateLimit, p.MaxInFlight, p.RetryMaxInFlight = queue.Rate{}, queue.Rate{}, 0, 0
	}
	if h.grouped && !h.oneIn(5) {
		p.Groups = queue.GroupPolicy{By: pick(h, queue.ByNamespace, queue.ByName), MaxInFlight: pick(h, 0, 1, 2), RateLimit: maybe(h, rate())}
		p.Fairness, p.GiveUpAfter = pick(h, p.Fairness, queue.FairByGroup), maybe(h, h.duration())
		if !h.oneIn(3) {
			p.Groups.BreakerFailures, p.Groups.BreakerCooldown = 2, h.duration()
		}
	}
	return p
}

func (h *randomRun) randomEvent() queue.Event {
	e := queue.Event{
		Key: h.key(), Priority: h.priority(), Backoff: pick(h, queue.Bypass, queue.Bypass, queue.Reset, queue.Wait, queue.Wait),
		Cause: queue.Cause{Watch: pick(h, "", "pods"), Event: pick(h, queue.ByEnqueue, queue.ByDelete), Object: maybe(h, h.key()), Version: h.version()},
	}
	if e.HasGroup = h.oneIn(4); e.HasGroup {
		e.Group = h.group()
	}
	if e.Priority != 0 {
		e.Cause.Trace = "\x00trace " + e.Key
	}
	e.Cause.Writer, e.Cause.Paths = maybe(h, "kubectl"), maybe(h, "spec.a\nspec.b")
	switch d := h.duration(); h.rand.IntN(7) {
	case 0:
		e.Quiet, e.Max = d, d
	case 1:
		e.Quiet, e.Max = d, d+h.duration()
	case 2:
		e.Delay = d
	}
	e.Interrupt = e.Delay == 0 && h.oneIn(2)
	return e
}

func (h *randomRun) randomStep() {
	switch n := h.rand.IntN(100); {
	case n < 20:
		events, versions := some(h, 4, h.randomEvent), h.readVersions()
		if h.do(fmt.Sprintf("enqueue %+v", events), func(q store.Queue) error { return q.Enqueue(h.t.Context(), events, versions) }) {
			h.model.accepted(events...)
		}
	case n < 58:
		h.exchange(h.randomExchange())
	case n < 76:
		h.setTime(h.now.Add(h.duration()))
	case n < 77:
		h.setTime(h.now.Add(pick(h, -time.Second, -time.Minute, time.Minute, time.Hour)))
	case n < 79:
		h.configure(h.randomPolicy())
	case n < 81:
		h.randomService()
	case n < 86:
		h.randomCommand()
	case n < 90 && h.grouped:
		h.randomGroupCommand()
	default:
		h.randomProgress()
	}
}

// randomExchange mostly speaks of the latest leases, which may have ended.
func (h *randomRun) randomExchange() queue.Exchange {
	x := queue.Exchange{Requesters: some(h, 4, func() string { return pick(h, "w1", "w2") }), Versions: h.readVersions(), InterruptsSeen: maybe(h, h.interruptMark)}
	x.Events, x.EventVersions = maybe(h, some(h, 4, h.randomEvent)), h.readVersions()
	if len(h.leases) == 0 {
		return x
	}
	lease := func() queue.Renewal { return pick(h, h.leases[max(0, len(h.leases)-5):]...) }
	x.Renewals = some(h, 2, lease)
	x.Outcomes = some(h, 3, func() queue.Outcome {
		l := lease()
		o := queue.Outcome{
			Key: l.Key, Token: l.Token, After: maybe(h, 2*h.duration()), Error: pick(h, "", "boom"),
			Result:   pick(h, queue.Ack, queue.Ack, queue.Ack, queue.Nack, queue.Nack, queue.Nack, queue.Terminal, queue.Release),
			Priority: maybe(h, new(h.priority())), Unversioned: h.oneIn(8),
		}
		if (o.Result == queue.Nack || o.Result == queue.Terminal) && h.oneIn(6) {
			o.HoldGroup = h.duration()
		}
		return o
	})
	return x
}

func (h *randomRun) exchange(request queue.Exchange) queue.Exchanged {
	var wakes []queue.Time
	x, _ := both(h, fmt.Sprintf("exchange %+v", request), func(q store.Queue) (queue.Exchanged, error) {
		x, err := q.Exchange(h.t.Context(), request)
		wakes, x.WakeAt = append(wakes, x.WakeAt), 0
		return x, err
	})
	return h.checkExchange(request, x, wakes)
}

// checkExchange takes an answer without its WakeAt, and that of each store.
func (h *randomRun) checkExchange(request queue.Exchange, x queue.Exchanged, wakes []queue.Time) queue.Exchanged {
	// The subject may wake sooner than it has to, but not so that its caller spins.
	x.WakeAt = wakes[1]
	if x.WakeAt != wakes[0] && (x.WakeAt != queue.Earliest(wakes[0], x.WakeAt) || x.WakeAt <= x.Now) {
		h.fail("at %d the oracle wakes at %d, and the subject at %d", x.Now, wakes[0], x.WakeAt)
	}
	h.model.exchanged(request, x)
	h.interruptMark = x.InterruptMark
	for _, i := range x.Interrupts {
		h.reach("run "+i.Reason.String(), true)
	}
	h.reach("events without room", len(request.Events) > 0 && !x.TookEvents)
	h.reach("event leased at once", len(request.Events) > 0 && slices.ContainsFunc(x.Deliveries, func(d queue.Delivery) bool { return d.Key == request.Events[0].Key }))
	h.reach("stale outcome", slices.Contains(x.Settled, false))
	h.reach("last term", slices.ContainsFunc(x.Renewed, func(t queue.Term) bool { return t.Last }))
	for _, d := range x.Deliveries {
		h.leases = append(h.leases, queue.Renewal{Key: d.Key, Token: d.Token})
		h.reach("read live", d.ReadLive)
	}
	if !x.Paused && len(x.Deliveries) < len(request.Requesters) && h.oneIn(4) {
		h.reach("held back by a limit", h.stats().Ready > 0)
	}
	return x
}

func (h *randomRun) configure(p queue.Policy) {
	spec := queue.Spec{Policy: p, Rules: maybe(h, "other"), ResyncPeriod: maybe(h, 20*time.Second)}
	spec.NeedsFormat2 = h.oneIn(3) || p.Groups.By != queue.Ungrouped
	spec.Manifest = fmt.Appendf(nil, "%+v", spec)
	h.offer(spec)
}

func (h *randomRun) offer(spec queue.Spec) {
	inForce, _ := both(h, "configure", func(q store.Queue) (queue.InForce, error) { return q.Configure(h.t.Context(), spec) })
	if inForce.Deferred != 0 {
		h.reach("deferred spec", true)
		spec.Revision = inForce.Deferred
		h.deferred = &spec
	}
	if !inForce.Same(spec.InForce) {
		return
	}
	if spec.NeedsFormat2 && h.sinceOldBroker != nil {
		h.reach("move after a wait", true)
		if *h.sinceOldBroker < queue.FormatWait {
			h.fail("the queue moved to format 2 only %v after an old broker served it", *h.sinceOldBroker)
		}
	}
	spec.InForce = inForce
	h.spec = spec
	h.model.setPolicy(spec.Policy)
}

// randomService lets an old broker report, or new ones for a while, and offers format 2.
func (h *randomRun) randomService() {
	if h.oneIn(2) {
		// On a real clock, no two calls share an instant.
		h.setTime(h.now.Add(7 * time.Microsecond))
		for _, s := range h.stores {
			if accepted := s.ServeAsFirstRelease(queueName); accepted == h.spec.NeedsFormat2 {
				h.fail("an old broker accepts the queue: %v; its spec needs format 2: %v", accepted, h.spec.NeedsFormat2)
			}
		}
		if !h.spec.NeedsFormat2 {
			h.sinceOldBroker = new(time.Duration)
		}
		spec := h.spec
		spec.InForce, spec.NeedsFormat2 = queue.InForce{Manifest: fmt.Append(nil, "format 2 at ", h.now)}, true
		h.offer(spec)
	} else if h.deferred != nil {
		for range pick(h, 5, 31) {
			h.setTime(h.now.Add(2 * time.Second))
			both(h, "report", func(q store.Queue) (int64, error) { return q.Report(h.t.Context(), "b1", nil) })
		}
		spec := *h.deferred
		h.deferred = nil
		h.offer(spec)
	}
	both(h, "spec", func(q store.Queue) (queue.InForce, error) { return q.Spec(h.t.Context()) })
}

func (h *randomRun) setPaused(paused bool) {
	h.do(fmt.Sprint("pause ", paused), func(q store.Queue) error { return q.SetPaused(h.t.Context(), paused) })
	h.model.paused = paused
}

func (h *randomRun) randomCommand() {
	ctx, chosen := h.t.Context(), some(h, 2, h.key)
	switch n := h.rand.IntN(15); {
	case n >= 12:
		both(h, fmt.Sprint("cancel ", chosen), func(q store.Queue) ([]queue.State, error) { return q.Cancel(ctx, chosen) })
		h.maintain()
	case n < 4:
		states, _ := both(h, fmt.Sprint("retry ", chosen), func(q store.Queue) ([]queue.State, error) { return q.Retry(ctx, chosen) })
		h.model.retried(chosen, states)
	case n < 7:
		both(h, fmt.Sprint("drop ", chosen), func(q store.Queue) ([]queue.State, error) { return q.Drop(ctx, chosen) })
		h.model.dropped(chosen)
	case n < 8:
		both(h, "purge", func(q store.Queue) (int, error) { return q.Purge(ctx) })
		h.model.purged()
	case n < 11:
		h.setPaused(!h.model.paused && h.oneIn(4))
	default:
		broker := pick(h, "b1", "b2")
		both(h, "report", func(q store.Queue) (int64, error) { return q.Report(ctx, broker, h.spec.Manifest) })
		both(h, "reports", func(q store.Queue) (map[string][]byte, error) { return q.Reports(ctx) })
	}
}

func (h *randomRun) maintain() {
	both(h, "maintain", func(q store.Queue) (queue.Upkeep, error) { return q.Maintain(h.t.Context()) })
}

func (h *randomRun) randomGroupCommand() {
	if h.oneIn(2) {
		members := some(h, 3, func() queue.Membership { return queue.Membership{Key: h.key(), Group: h.group()} })
		h.do(fmt.Sprint("regroup ", members), func(q store.Queue) error { return q.Regroup(h.t.Context(), members) })
		return
	}
	name, d := h.group(), pick(h, 0, h.duration())
	if _, ok := both(h, fmt.Sprintf("hold %q %v", name, d), func(q store.Queue) (queue.GroupPage, error) { return q.Hold(h.t.Context(), name, d, "why") }); ok {
		h.model.groups.held(name, d)
	}
}
