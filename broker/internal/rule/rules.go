// Package rule filters changes by a manifest's triggers and maps them to queue
// events, through indexes.
//
// Rules are compiled once and never change. Indexes hold what the rules need to
// know of other objects: names and selectors, never the objects themselves. A
// Mapper puts the two together with the kinds that the cluster serves.
//
// The package does no I/O and reads no clock. Where a rule is in doubt it gives
// a key: a spare run is safe, and a lost one is not.
package rule

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/reconq/reconq/broker/internal/manifest"
)

// Rules are the compiled rules of one queue. They are immutable, so goroutines
// and Indexes may share them.
type Rules struct {
	inputs []*Input
	// primary is the for input, or nil.
	primary *Input
	// links are the distinct ways in which mappings read the for objects.
	links []*linkRule
	// findsByName is true if a mapping looks for a name in every namespace.
	findsByName bool
	// filters are the watches whose mapping is left to workers. They are not inputs.
	filters []*Filter
}

// Compile compiles the rules of a spec that has passed manifest.Validate.
func Compile(spec manifest.Spec) (*Rules, error) {
	r := &Rules{}
	if spec.For != nil {
		in, err := r.addInput(manifest.ForWatchName, spec.For.Source, spec.For.Triggers)
		if err != nil {
			return nil, fmt.Errorf("for: %w", err)
		}
		in.For, r.primary = true, in
	}
	for _, w := range spec.Watches {
		if err := r.addWatch(w); err != nil {
			return nil, fmt.Errorf("watch %s: %w", w.EffectiveName(), err)
		}
	}
	return r, nil
}

func (r *Rules) addInput(watch string, s manifest.Source, triggers []manifest.Trigger) (*Input, error) {
	in := &Input{
		Watch:         watch,
		GVK:           s.GroupVersionKind(),
		Namespaces:    slices.Clone(s.Namespaces),
		FieldSelector: s.FieldSelector,
		rules:         r,
	}
	if s.LabelSelector != nil {
		requirements, err := requirementsOf(s.LabelSelector)
		if err != nil {
			return nil, fmt.Errorf("labelSelector: %w", err)
		}
		in.LabelSelector = labels.NewSelector().Add(requirements...).String()
	}
	var err error
	if in.triggers, err = compileTriggers(triggers); err != nil {
		return nil, err
	}
	r.inputs = append(r.inputs, in)
	return in, nil
}

func (r *Rules) addWatch(w manifest.Watch) error {
	if w.Map.Worker != nil {
		return r.addFilter(w)
	}
	in, err := r.addInput(w.EffectiveName(), w.Source, w.Triggers)
	if err != nil {
		return err
	}
	in.Optional = w.Optional
	if in.mapping, err = r.compileMapping(w); err != nil {
		return fmt.Errorf("map: %w", err)
	}
	for _, kind := range w.Map.Via {
		gvk := kind.GroupVersionKind()
		if slices.ContainsFunc(in.mapping.via, func(other *Input) bool { return other.GVK == gvk }) {
			continue
		}
		via := &Input{
			Watch: in.Watch, Via: true, Optional: in.Optional, GVK: gvk, Namespaces: in.Namespaces,
			rules: r, mapping: in.mapping,
		}
		in.mapping.via = append(in.mapping.via, via)
		r.inputs = append(r.inputs, via)
	}
	return nil
}

// Digest identifies a spec's rules. It changes exactly when for, watches or shareObjects do.
func Digest(spec manifest.Spec) string {
	// These types hold nothing that JSON cannot encode.
	rules, _ := json.Marshal(manifest.Spec{For: spec.For, Watches: spec.Watches, ShareObjects: spec.ShareObjects})
	sum := sha256.Sum256(rules)
	return hex.EncodeToString(sum[:16])
}

// Inputs returns the for input, if there is one, and then each watch followed
// by its via kinds.
func (r *Rules) Inputs() []*Input { return slices.Clone(r.inputs) }
