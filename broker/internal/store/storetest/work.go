package storetest

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
)

// add enqueues an event for each key.
func (r *runner) add() (phrase, error) {
	return say("ok"), r.q.Enqueue(r.t.Context(), r.events(), r.readVersions("versions"))
}

// arrive is add and take in one exchange, with as many requesters as it is told.
func (r *runner) arrive() (phrase, error) {
	x, err := r.lease(r.number("requesters"), r.events()...)
	return describeLeases(x).with("took", x.TookEvents), err
}

func (r *runner) events() (events []queue.Event) {
	e := queue.Event{
		Quiet: r.duration("quiet"), Max: r.duration("max"), Delay: r.duration("delay"), Priority: r.number("priority"),
		Backoff: choose(r, "backoff", map[string]queue.Backoff{"": queue.Bypass, "Bypass": queue.Bypass, "Reset": queue.Reset, "Wait": queue.Wait}),
		Cause:   queue.Cause{Watch: r.text("watch"), Object: r.text("object"), Version: r.text("version")},
	}
	e.Interrupt, e.HasGroup, e.Group = r.flag("interrupt"), r.has("group"), r.text("group")
	if d := r.duration("throttle"); d > 0 {
		e.Quiet, e.Max = d, d
	}
	for _, e.Key = range r.words() {
		events = append(events, e)
	}
	return events
}

// take leases as many keys as it is told, or else all that it can.
func (r *runner) take() (phrase, error) {
	n := queue.BatchSize
	if len(r.words()) > 0 {
		n = parse(r, strconv.Atoi, r.word())
	}
	x, err := r.lease(n)
	return describeLeases(x), err
}

// next moves the clock from one WakeAt to another, as a dispatcher would, until it
// can lease a key. It checks that it could not a microsecond sooner.
func (r *runner) next() (phrase, error) {
	for range 100 {
		x, err := r.lease(1)
		if err != nil || len(x.Deliveries) > 0 || x.WakeAt == 0 {
			return describeLeases(x), err
		}
		wake := x.WakeAt.Sub(queue.TimeOf(Epoch))
		r.setTime(max(r.now, wake-time.Microsecond))
		if early, err := r.lease(1); err != nil || len(early.Deliveries) > 0 {
			return phrase{}, cmp.Or(err, fmt.Errorf("leased %v before WakeAt, %v", early.Deliveries, wake))
		}
		r.setTime(wake)
	}
	return phrase{}, errors.New("WakeAt keeps coming and brings nothing")
}

// lease also checks, for every case, that tokens grow.
func (r *runner) lease(n int, events ...queue.Event) (queue.Exchanged, error) {
	x, err := r.q.Exchange(r.t.Context(), queue.Exchange{Events: events, Requesters: slices.Repeat([]string{"worker"}, n)})
	for _, d := range x.Deliveries {
		if d.Token <= r.token {
			r.fail("token %d of %s follows token %d", d.Token, d.Key, r.token)
		}
		r.token, r.tokens[d.Key] = d.Token, append(r.tokens[d.Key], d.Token)
	}
	return x, err
}

func describeLeases(x queue.Exchanged) phrase {
	var keys []string
	for _, d := range x.Deliveries {
		keys = append(keys, d.Key)
	}
	p := say(keys...).with("at", sinceEpoch(x.Now)).with("wake", sinceEpoch(x.WakeAt)).with("paused", x.Paused)
	for _, d := range x.Deliveries {
		p.with("attempt", d.Attempt).with("priority", d.Priority).with("events", d.Events).with("live", d.ReadLive).
			with("ttl", d.Term.TTL).with("last", d.Term.Last).with("waited", d.Waited).with("group", d.Group).
			with("cause", d.Cause.Event).with("watch", d.Cause.Watch).with("object", d.Cause.Object).with("version", d.Cause.Version)
	}
	for _, v := range x.Versions {
		p.with("versions", v.Resource+"@"+v.Version)
	}
	if len(x.Versions) == 0 {
		p.with("versions", "none")
	}
	return p.with("resources", len(x.Versions))
}

// tokenOf returns the token of a key's latest lease, or of its nth. A key that was
// never leased gets another key's.
func (r *runner) tokenOf(key string, nth int) uint64 {
	tokens := r.tokens[key]
	if len(tokens) == 0 {
		return r.token
	}
	return tokens[cmp.Or(nth, len(tokens))-1]
}

// renew extends a key's lease.
func (r *runner) renew() (phrase, error) {
	renewal := queue.Renewal{Key: r.word(), Token: r.tokenOf(r.word(), r.number("lease"))}
	x, err := r.q.Exchange(r.t.Context(), queue.Exchange{Renewals: []queue.Renewal{renewal}})
	if err != nil || x.Renewed[0] == (queue.Term{}) {
		return say("stale"), err
	}
	return say("ok").with("ttl", x.Renewed[0].TTL).with("last", x.Renewed[0].Last), nil
}

// settle ends the run of each key, in one exchange. It answers "ok" or "stale" for
// each, without repeating itself.
func settle(result queue.Result) func(*runner) (phrase, error) {
	return func(r *runner) (phrase, error) {
		o := queue.Outcome{Result: result, After: r.duration("after"), Error: r.text("error"), Unversioned: r.flag("unversioned")}
		if o.HoldGroup = r.duration("holdGroup"); r.has("priority") {
			o.Priority = new(r.number("priority"))
		}
		nth, request := r.number("lease"), queue.Exchange{Versions: r.readVersions("versions")}
		for _, o.Key = range r.words() {
			o.Token = r.tokenOf(o.Key, nth)
			request.Outcomes = append(request.Outcomes, o)
		}
		x, err := r.q.Exchange(r.t.Context(), request)
		var answers []string
		for _, settled := range x.Settled {
			answers = append(answers, map[bool]string{true: "ok", false: "stale"}[settled])
		}
		p := say(slices.Compact(answers)...)
		for _, ran := range x.Ran {
			p.with("ran", ran)
		}
		return p, err
	}
}
