package redisstore

import (
	"testing"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/redistest"
)

// recordGroups leaves groups in each state, and a run that is asked to stop.
func recordGroups(t *testing.T, path string) {
	ctx, s := t.Context(), openOnFixtureClock(t, redistest.Start(t).URL)
	setFixtureClock(t, s, at(0))
	q, p := s.Queue("jobs"), queue.DefaultPolicy()
	p.InitialDelay, p.JitterPercent, p.GiveUpAfter, p.Fairness = 10*time.Second, 0, time.Hour, queue.FairByGroup
	p.Groups = queue.GroupPolicy{
		By: queue.ByName, MaxInFlight: 1, RateLimit: queue.Rate{Limit: 1, Period: time.Second, Burst: 5}, BreakerFailures: 2, BreakerCooldown: time.Minute,
	}
	_, err := q.Configure(ctx, queue.Spec{InForce: queue.InForce{Manifest: []byte("{}")}, NeedsFormat2: true, Policy: p})
	check(t, err)
	join := func(group string, keys ...string) {
		for _, key := range keys {
			check(t, q.Enqueue(ctx, []queue.Event{{Key: key, HasGroup: true, Group: group}}, nil))
		}
	}
	fail := func(key string, hold time.Duration) {
		o := queue.Outcome{Key: key, Token: take(t, q, key).Token, Result: queue.Nack, Error: "error of " + key, HoldGroup: hold}
		exchange(t, q, queue.Exchange{Outcomes: []queue.Outcome{o}})
	}
	join("broken", "b1", "b2")
	fail("b1", 0)
	fail("b2", 0)
	join("held", "h1", "h2")
	fail("h1", 2*time.Minute)
	join("busy", "moving", "behind")
	take(t, q, "moving")
	check(t, q.Enqueue(ctx, []queue.Event{{Key: "moving", HasGroup: true, Group: "open", Interrupt: true}}, nil))
	join("open", "o1")
	saveFixture(t, s, path)
}

func TestOpensFormat2WithGroups(t *testing.T) {
	t.Parallel()
	const path = "testdata/format-2-groups.txt"
	if *record {
		recordGroups(t, path)
	}
	data := readFixture(t, path, "801a34fdd4648172000d5ea0130e04783f748e9db6118c58b6138eb1aa9d8533")
	for _, flavor := range redistest.Flavors() {
		t.Run(string(flavor), func(t *testing.T) {
			t.Parallel()
			ctx, s := t.Context(), openOnFixtureClock(t, flavor.Start(t).URL)
			restore(t, s, string(data))
			setFixtureClock(t, s, at(0))
			q := s.Queue("jobs")

			found, err := q.Maintain(ctx)
			check(t, err)
			same(t, "the upkeep", found, queue.Upkeep{})
			stats, err := q.Stats(ctx)
			check(t, err)
			same(t, "the groups by state", stats.Groups, [...]int{queue.GroupBroken: 1, queue.GroupHeld: 1, queue.GroupLimited: 1})
			page, err := q.ListGroups(ctx, 0, []string{"broken", "held"})
			check(t, err)
			same(t, "the breaker", page.Groups[0].Breaker, queue.Breaker{Failures: 2, Cooldown: time.Minute, ProbeAt: at(60)})
			same(t, "the hold's reason", page.Groups[1].Reason, "error of h1")
			failing, _, err := q.Get(ctx, "b1")
			check(t, err)
			same(t, "since when b1 fails", failing.FailingSince, at(0))
			moving, _, err := q.Get(ctx, "moving")
			check(t, err)
			same(t, "the groups of a run and of the next", []string{moving.Lease.Group, moving.Group}, []string{"busy", "open"})
			same(t, "the interruption", moving.Lease.Interruption, queue.Superseded)

			exchange(t, q, queue.Exchange{Outcomes: []queue.Outcome{{Key: "moving", Token: moving.Lease.Token, Result: queue.Release}}})
			same(t, "the runs", runAll(t, s, q), []string{"behind at 0", "o1 at 0", "moving at 0", "b1 at 60", "b2 at 60", "h2 at 120", "h1 at 120"})
			checkDrained(t, s)
		})
	}
}
