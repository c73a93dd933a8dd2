package manifest

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconq/reconq/broker/internal/queue"
)

// burstWindow sizes the default burst. Leases are granted in batches, so a
// burst of one would hold a fast queue well below its limit.
const burstWindow = 100 * time.Millisecond

var fairnesses = map[Fairness]queue.Fairness{FairnessNamespace: queue.FairByNamespace, FairnessGroup: queue.FairByGroup}

// Policy returns the rules for the queue's keys, with defaults applied.
func (s Spec) Policy() queue.Policy {
	p := queue.DefaultPolicy()
	p.RequeueJitterPercent = int(s.RequeueJitterPercent)
	p.MinInterval = durationOr(s.MinInterval, p.MinInterval)
	p.RateLimit = s.RateLimit.rate()
	p.MaxInFlight = int(s.MaxInFlight)
	p.Fairness, p.Groups = fairnesses[s.Fairness], s.Groups.policy()
	p.LeaseTTL = durationOr(s.LeaseTTL, p.LeaseTTL)
	p.RunTimeout = durationOr(s.RunTimeout, p.RunTimeout)
	p.ParkedTTL = durationOr(s.ParkedTTL, p.ParkedTTL)
	p.MaxKeys = intOr(s.MaxKeys, p.MaxKeys)
	if r := s.Retry; r != nil {
		// A default gives way to the one bound that is written.
		p.InitialDelay = durationOr(r.InitialDelay, min(p.InitialDelay, durationOr(r.MaxDelay, p.MaxDelay)))
		p.MaxDelay = durationOr(r.MaxDelay, max(p.MaxDelay, p.InitialDelay))
		p.JitterPercent = intOr(r.JitterPercent, p.JitterPercent)
		p.MaxAttempts, p.GiveUpAfter = int(r.MaxAttempts), durationOr(r.GiveUpAfter, 0)
		p.RetryRateLimit = r.RateLimit.rate()
		p.RetryMaxInFlight = int(r.MaxInFlight)
	}
	return p
}

// Resync returns the resync period, or zero if there is none.
func (s Spec) Resync() time.Duration { return durationOr(s.ResyncPeriod, 0) }

// NeedsCluster reports whether the queue watches, requires or shares anything.
func (s Spec) NeedsCluster() bool {
	return s.For != nil || len(s.Watches) > 0 || len(s.Requires) > 0 || s.ShareObjects || s.GroupSource() != nil
}

func (r *RateLimit) rate() queue.Rate {
	if r == nil {
		return queue.Rate{}
	}
	limit, period := int(r.Limit), durationOr(r.Period, time.Second)
	burst := int(time.Duration(limit) * burstWindow / max(period, burstWindow))
	return queue.Rate{Limit: limit, Period: period, Burst: intOr(r.Burst, max(burst, 1))}
}

func durationOr(d *metav1.Duration, fallback time.Duration) time.Duration {
	if d == nil {
		return fallback
	}
	return d.Duration
}

func intOr(n *int32, fallback int) int {
	if n == nil {
		return fallback
	}
	return int(*n)
}
