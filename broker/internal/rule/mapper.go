// Package rule filters changes by a manifest's triggers and maps them to queue
// events, through indexes.
//
// It does no I/O and reads no clock, and a Mapper and its inputs belong to one
// goroutine. Indexes hold names and selectors, never objects. Where a rule is
// in doubt it gives a key: a spare run is safe, and a lost one is not.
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

// Mapper holds the rules of one queue, and the indexes that they read.
type Mapper struct {
	inputs []*Input
	// primary is the for input, or nil.
	primary *Input
	objects *forIndex
}

// New compiles the rules of a spec that has passed manifest.Validate.
func New(spec manifest.Spec) (*Mapper, error) {
	m := &Mapper{objects: &forIndex{}}
	if spec.For != nil {
		in, err := m.addInput(manifest.ForWatchName, spec.For.Source, spec.For.Triggers)
		if err != nil {
			return nil, fmt.Errorf("for: %w", err)
		}
		in.For, m.primary = true, in
	}
	for _, w := range spec.Watches {
		if err := m.addWatch(w); err != nil {
			return nil, fmt.Errorf("watch %s: %w", w.EffectiveName(), err)
		}
	}
	return m, nil
}

func (m *Mapper) addInput(watch string, s manifest.Source, triggers []manifest.Trigger) (*Input, error) {
	in := &Input{
		Watch:         watch,
		GVK:           s.GroupVersionKind(),
		Namespaces:    slices.Clone(s.Namespaces),
		FieldSelector: s.FieldSelector,
		mapper:        m,
	}
	if s.LabelSelector != nil {
		requirements, err := requirementsOf(s.LabelSelector)
		if err != nil {
			return nil, fmt.Errorf("labelSelector: %w", err)
		}
		in.LabelSelector = labels.NewSelector().Add(requirements...).String()
	}
	for i, t := range triggers {
		compiled, err := compileTrigger(t)
		if err != nil {
			return nil, fmt.Errorf("triggers[%d]: %w", i, err)
		}
		in.triggers = append(in.triggers, compiled)
	}
	m.inputs = append(m.inputs, in)
	return in, nil
}

func (m *Mapper) addWatch(w manifest.Watch) error {
	in, err := m.addInput(w.EffectiveName(), w.Source, w.Triggers)
	if err != nil {
		return err
	}
	in.Optional = w.Optional
	if in.mapping, err = m.compileMapping(w.Map); err != nil {
		return fmt.Errorf("map: %w", err)
	}
	for _, r := range w.Map.Via {
		gvk := r.GroupVersionKind()
		if slices.ContainsFunc(in.mapping.via, func(other *Input) bool { return other.GVK == gvk }) {
			continue
		}
		via := &Input{
			Watch: in.Watch, Via: true, Optional: in.Optional, GVK: gvk, Namespaces: in.Namespaces,
			mapper: m, mapping: in.mapping, controllers: controllerIndex{},
		}
		in.mapping.via = append(in.mapping.via, via)
		m.inputs = append(m.inputs, via)
	}
	return nil
}

// Digest identifies a spec's rules. It changes exactly when for or watches do.
func Digest(spec manifest.Spec) string {
	// These types hold nothing that JSON cannot encode.
	rules, _ := json.Marshal(manifest.Spec{For: spec.For, Watches: spec.Watches})
	sum := sha256.Sum256(rules)
	return hex.EncodeToString(sum[:16])
}

// Inputs returns the for input, if there is one, and then each watch followed
// by its via kinds.
func (m *Mapper) Inputs() []*Input { return slices.Clone(m.inputs) }

// KeysAfter returns up to limit keys of for objects that follow after, in byte order.
func (m *Mapper) KeysAfter(after string, limit int) []string {
	var keys []string
	m.objects.keys.Ascend(after, func(key string) bool {
		if key != after && len(keys) < limit {
			keys = append(keys, key)
		}
		return len(keys) < limit
	})
	return keys
}
