package manifest

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/reconq/reconq/broker/internal/queue"
)

func TestPolicyTakesEveryField(t *testing.T) {
	spec := must(Load("testdata/every-field.yaml"))[0].Spec
	want := queue.Policy{
		InitialDelay: 250 * time.Millisecond, MaxDelay: 10 * time.Minute, JitterPercent: 0, MaxAttempts: 6, GiveUpAfter: 15 * time.Minute,
		RequeueJitterPercent: 15, LeaseTTL: 45 * time.Second, RunTimeout: 5 * time.Minute, ParkedTTL: 24 * time.Hour,
		MaxKeys: 9000, MinInterval: 2 * time.Second, MaxInFlight: 12, RetryMaxInFlight: 3, Fairness: queue.FairByGroup,
		RateLimit:      queue.Rate{Limit: 30, Period: 2 * time.Second, Burst: 7},
		RetryRateLimit: queue.Rate{Limit: 50, Period: time.Second, Burst: 5},
		Groups: queue.GroupPolicy{
			By: queue.ByName, MaxInFlight: 4, RateLimit: queue.Rate{Limit: 10, Period: time.Minute, Burst: 2},
			BreakerFailures: 20, BreakerCooldown: 40 * time.Second,
		},
	}
	if diff := cmp.Diff(want, spec.Policy()); diff != "" {
		t.Error(diff)
	}
	if spec.Resync() != 6*time.Hour || !spec.NeedsCluster() || (Spec{}).NeedsCluster() {
		t.Errorf("Resync() = %v, NeedsCluster() = %t", spec.Resync(), spec.NeedsCluster())
	}
}

func TestPolicyDefaults(t *testing.T) {
	rate := func(limit int, period time.Duration, burst int) func(*queue.Policy) {
		return func(p *queue.Policy) { p.RateLimit = queue.Rate{Limit: limit, Period: period, Burst: burst} }
	}
	for spec, change := range map[string]func(*queue.Policy){
		"":                                    func(*queue.Policy) {},
		"retry: {}":                           func(*queue.Policy) {},
		"retry: {jitterPercent: 0}":           func(p *queue.Policy) { p.JitterPercent = 0 },
		"retry: {initialDelay: 1h}":           func(p *queue.Policy) { p.InitialDelay, p.MaxDelay = time.Hour, time.Hour },
		"retry: {maxDelay: 1ms}":              func(p *queue.Policy) { p.InitialDelay, p.MaxDelay = time.Millisecond, time.Millisecond },
		"rateLimit: {limit: 60, period: 1m}":  rate(60, time.Minute, 1),
		"rateLimit: {limit: 5000}":            rate(5000, time.Second, 500),
		"rateLimit: {limit: 3, period: 10ms}": rate(3, 10*time.Millisecond, 3),
		"retry: {giveUpAfter: 0}":             func(*queue.Policy) {},
		"fairness: Namespace":                 func(p *queue.Policy) { p.Fairness = queue.FairByNamespace },
		"groups: null":                        func(*queue.Policy) {},
		"groups: {}":                          func(p *queue.Policy) { p.Groups.By = queue.ByNamespace },
		"groups: {path: ''}":                  func(p *queue.Policy) { p.Groups.By = queue.ByNamespace },
		"groups: {breaker: {failures: 2}}": func(p *queue.Policy) {
			p.Groups = queue.GroupPolicy{By: queue.ByNamespace, BreakerFailures: 2, BreakerCooldown: 30 * time.Second}
		},
	} {
		want := queue.DefaultPolicy()
		change(&want)
		got := must(Parse("q", []byte(named("a")+"spec: {"+spec+"}")))[0].Spec.Policy()
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: %s", spec, diff)
		}
	}
}

func TestGroupSource(t *testing.T) {
	pods := Resource{APIVersion: "v1", Kind: "Pod"}
	for spec, want := range map[string]*Source{
		"":                         nil,
		"groups: {maxInFlight: 1}": nil,
		"groups: {path: a, of: {apiVersion: v1, kind: Pod, namespaces: [a]}}":                                   {Resource: pods, Namespaces: []string{"a"}},
		"groups: {path: a, of: {apiVersion: v1, kind: Pod}}, for: {apiVersion: v1, kind: Pod, namespaces: [b]}": {Resource: pods, Namespaces: []string{"b"}},
	} {
		got := must(Parse("q", []byte(named("a")+"spec: {"+spec+"}")))[0].Spec
		if diff := cmp.Diff(want, got.GroupSource()); diff != "" {
			t.Errorf("%s: %s", spec, diff)
		}
		if got.NeedsCluster() != (want != nil) {
			t.Errorf("%s: NeedsCluster() = %t", spec, got.NeedsCluster())
		}
	}
}
