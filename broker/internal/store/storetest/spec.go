package storetest

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/store"
)

// policy offers a new spec: the last one, with the given fields changed. With a uid
// it is that of a resource.
func (r *runner) policy() (phrase, error) {
	spec := r.spec
	p := &spec.Policy
	override(r, r.duration, map[string]*time.Duration{
		"initialDelay": &p.InitialDelay, "maxDelay": &p.MaxDelay, "leaseTTL": &p.LeaseTTL, "runTimeout": &p.RunTimeout,
		"parkedTTL": &p.ParkedTTL, "minInterval": &p.MinInterval, "resyncPeriod": &spec.ResyncPeriod,
		"giveUpAfter": &p.GiveUpAfter, "breaker.cooldown": &p.Groups.BreakerCooldown,
	})
	override(r, r.number, map[string]*int{
		"jitterPercent": &p.JitterPercent, "requeueJitterPercent": &p.RequeueJitterPercent, "maxAttempts": &p.MaxAttempts,
		"maxKeys": &p.MaxKeys, "maxInFlight": &p.MaxInFlight, "retry.maxInFlight": &p.RetryMaxInFlight,
		"groups.maxInFlight": &p.Groups.MaxInFlight, "breaker.failures": &p.Groups.BreakerFailures,
	})
	override(r, r.rate, map[string]*queue.Rate{"rateLimit": &p.RateLimit, "retry.rateLimit": &p.RetryRateLimit, "groups.rateLimit": &p.Groups.RateLimit})
	override(r, r.flag, map[string]*bool{"format2": &spec.NeedsFormat2})
	if r.has("fair") {
		p.Fairness = choose(r, "fair", map[string]queue.Fairness{"false": queue.Unfair, "true": queue.FairByNamespace, "group": queue.FairByGroup})
	}
	if r.has("groups") {
		p.Groups.By = choose(r, "groups", map[string]queue.Grouping{"none": queue.Ungrouped, "namespace": queue.ByNamespace, "name": queue.ByName})
		spec.NeedsFormat2 = p.Groups.By != queue.Ungrouped
	}
	override(r, r.text, map[string]*string{"rules": &spec.Rules})
	manifest := cmp.Or(r.text("manifest"), fmt.Sprint("v", len(r.specs)+1))
	spec.InForce = queue.InForce{Manifest: []byte(manifest), Origin: queue.Origin{UID: r.text("uid"), Generation: int64(r.number("generation"))}}
	spec.Replaces = r.specs[r.text("replaces")].Revision
	spec.Cluster, spec.ReplacesCluster, spec.Moves = r.text("cluster"), r.text("replacesCluster"), r.flag("moves")
	inForce, err := r.offer(spec)
	if inForce != manifest {
		return say(inForce), err
	}
	return say("ok"), err
}

func override[T any](r *runner, read func(string) T, fields map[string]*T) {
	for name, field := range fields {
		if r.has(name) {
			*field = read(name)
		}
	}
}

// rate reads a field such as "10/1s/5": limit, period and burst.
func (r *runner) rate(name string) queue.Rate {
	parts := strings.Split(r.text(name), "/")
	if len(parts) != 3 {
		r.fail("%s must be limit/period/burst", name)
	}
	return queue.Rate{Limit: parse(r, strconv.Atoi, parts[0]), Period: parse(r, time.ParseDuration, parts[1]), Burst: parse(r, strconv.Atoi, parts[2])}
}

// configure offers an earlier spec again, with its revision unless loaded=true,
// and answers with the one in force. Specs are named v1, v2 and so on.
func (r *runner) configure() (phrase, error) {
	spec := r.specs[r.word()]
	if r.flag("loaded") {
		spec.Revision = 0
	}
	inForce, err := r.offer(spec)
	return say(inForce).with("revision", sinceEpoch(queue.Time(r.spec.Revision))), err
}

func (r *runner) offer(spec queue.Spec) (inForce string, err error) {
	won, err := r.q.Configure(r.t.Context(), spec)
	if err != nil {
		return "", err
	}
	inForce = string(won.Manifest)
	if inForce == string(spec.Manifest) {
		spec.InForce = won
		r.specs[inForce] = spec
	}
	if won.Deferred != 0 {
		spec.Revision = won.Deferred
		r.specs[string(spec.Manifest)] = spec
	}
	r.spec = r.specs[inForce]
	return inForce, err
}

func (r *runner) inForce() (phrase, error) {
	spec, err := r.q.Spec(r.t.Context())
	origin := fmt.Sprint(spec.Origin.UID, "/", spec.Origin.Generation)
	return say(string(spec.Manifest)).with("revision", sinceEpoch(queue.Time(spec.Revision))).with("origin", origin).with("cluster", cmp.Or(spec.Cluster, "none")).with("wait", spec.Wait.String()), err
}

// handle goes on with a new handle, as a broker that just started would.
func (r *runner) handle() (phrase, error) {
	name := cmp.Or(r.text("queue"), queueName)
	r.store.SetTime(name, Epoch.Add(r.now))
	r.q = r.store.Queue(name)
	return say("ok"), nil
}

func (r *runner) report() (phrase, error) {
	revision, err := r.q.Report(r.t.Context(), r.word(), []byte(r.text("workers")))
	return say("ok").with("revision", sinceEpoch(queue.Time(revision))), err
}

// oldBroker reports as a broker of the first release does.
func (r *runner) oldBroker() (phrase, error) {
	if r.store.ServeAsFirstRelease(queueName) {
		return say("ok"), nil
	}
	return say("refused"), nil
}

// serve moves the clock to the given time, with a report each second.
func (r *runner) serve() (phrase, error) {
	for until := parse(r, time.ParseDuration, r.word()); r.now < until; {
		r.setTime(min(until, r.now+time.Second))
		if _, err := r.q.Report(r.t.Context(), "new", nil); err != nil {
			return say(), err
		}
	}
	return say("ok"), nil
}

// roster answers with the roster, after swapping old for new if new is given.
func (r *runner) roster() (phrase, error) {
	var swap *store.RosterSwap
	if r.has("new") {
		swap = &store.RosterSwap{Old: []byte(r.text("old")), New: []byte(r.text("new"))}
	}
	roster, _, err := r.q.Roster(r.t.Context(), swap)
	return say(strings.Fields(string(roster))...), err
}

func (r *runner) leave() (phrase, error) { return say("ok"), r.q.Leave(r.t.Context(), r.word()) }

func (r *runner) reports() (phrase, error) {
	reports, err := r.q.Reports(r.t.Context())
	var words []string
	for broker, workers := range reports {
		words = append(words, broker+":"+string(workers))
	}
	slices.Sort(words)
	return say(words...), err
}

func (r *runner) remove() (phrase, error) {
	gone, err := r.q.Remove(r.t.Context(), r.flag("ifEmpty"))
	if gone {
		return say("gone"), err
	}
	return say("kept"), err
}

func (r *runner) names() (phrase, error) {
	names, err := r.store.Names(r.t.Context())
	return say(names...), err
}
