package manifest

import (
	"math"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconq/reconq/broker/internal/expr"
	"github.com/reconq/reconq/broker/internal/queue"
)

const defaultCooldown = 30 * time.Second

// Groups divides a queue's keys, as by cloud account. Its limits hold for each group, over all brokers.
// +kubebuilder:validation:XValidation:rule="!has(self.of) || has(self.path) && size(self.path) > 0",message="of says where path is read; add path, or remove of"
type Groups struct {
	// Path leads to the group's name in the key's object. Default: the group is the key's namespace.
	Path string `json:"path,omitempty"`
	// Of names the keys' objects. It is needed only beside Path, in a queue without for.
	Of *Source `json:"of,omitempty"`

	// MaxInFlight bounds a group's leases at once. Default: 0, no limit.
	// +kubebuilder:validation:Minimum=0
	MaxInFlight int32 `json:"maxInFlight,omitempty"`
	// RateLimit bounds a group's leases per period. Default: none.
	RateLimit *RateLimit `json:"rateLimit,omitempty"`
	// Breaker stops a group whose runs keep failing. Default: none.
	Breaker *Breaker `json:"breaker,omitempty"`
}

// Breaker lets only one key of a failing group run after each cooldown, until one succeeds.
type Breaker struct {
	// Failures is how many runs in a row, of more than one key, must fail to open it.
	// +kubebuilder:validation:Minimum=2
	Failures int32 `json:"failures"`
	// Cooldown is the first wait, and doubles up to retry.maxDelay. Default: 30s.
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1ms') && duration(self) <= duration('87600h')",message="must be a duration such as 30s, from 1ms to 87600h"
	Cooldown *metav1.Duration `json:"cooldown,omitempty"`
}

// GroupSource returns the objects that the keys' groups are read from, or nil if they are not read from any.
func (s Spec) GroupSource() *Source {
	switch {
	case s.Groups == nil || s.Groups.Path == "":
		return nil
	case s.For != nil:
		return &s.For.Source
	}
	return s.Groups.Of
}

func (g *Groups) policy() (p queue.GroupPolicy) {
	if g == nil {
		return p
	}
	p = queue.GroupPolicy{By: queue.ByNamespace, MaxInFlight: int(g.MaxInFlight), RateLimit: g.RateLimit.rate()}
	if g.Path != "" {
		p.By = queue.ByName
	}
	if b := g.Breaker; b != nil {
		p.BreakerFailures, p.BreakerCooldown = int(b.Failures), durationOr(b.Cooldown, defaultCooldown)
	}
	return p
}

func (c *checker) groups(spec fieldPath, s *Spec) {
	at, g := spec.child("groups"), s.Groups
	if g == nil {
		if s.Fairness == FairnessGroup {
			c.report(spec.child("fairness"), "Group needs spec.groups; add that, or write Namespace")
		}
		return
	}
	if g.Path != "" {
		c.groupPath(at.child("path"), g.Path, s.GroupSource())
	}
	switch {
	case g.Of == nil:
	case g.Path == "":
		c.report(at.child("of"), "says where path is read; add path, or remove this")
	case s.For != nil && g.Of.Resource != s.For.Resource:
		c.report(at.child("of"), "the keys are those of spec.for, which has another kind; remove this")
	case s.For != nil:
		for _, field := range chosen(map[string]bool{
			"namespaces": len(g.Of.Namespaces) > 0, "labelSelector": g.Of.LabelSelector != nil, "fieldSelector": g.Of.FieldSelector != "",
		}) {
			c.report(at.child("of").child(field), "has no effect beside spec.for, which says what is watched; remove it")
		}
	default:
		c.source(at.child("of"), *g.Of)
	}
	c.number(at.child("maxInFlight"), &g.MaxInFlight, 0, math.MaxInt32)
	c.rateLimit(at.child("rateLimit"), g.RateLimit)
	if b := g.Breaker; b != nil {
		if failures := at.child("breaker").child("failures"); b.Failures == 0 {
			c.report(failures, "required; write how many failures in a row open the breaker, from 2")
		} else {
			c.number(failures, &b.Failures, 2, math.MaxInt32)
		}
		c.duration(at.child("breaker").child("cooldown"), b.Cooldown, minDuration)
	}
}

func (c *checker) groupPath(at fieldPath, text string, of *Source) {
	c.path(at, text)
	switch p, err := expr.ParsePath(text); {
	case err != nil:
	case !p.LeadsToOne():
		c.report(at, "a key has one group, so this cannot have [*]")
	case of == nil:
		c.report(at, "is read from the key's object, whose kind is not known; add groups.of or spec.for")
	case of.Resource == Resource{APIVersion: "v1", Kind: "Secret"} && !p.MetadataOnly():
		c.report(at, "a group's name is stored and shown, so it cannot come from a Secret's data; use a label or an annotation")
	}
}
