package rule

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"github.com/reconq/reconq/broker/internal/cluster"
	"github.com/reconq/reconq/broker/internal/expr"
	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/queue"
)

type trigger struct {
	covers  func(manifest.EventType) bool
	changed []expr.Path
	when    *expr.Condition
	// effect is the event that a match gives, without key and cause.
	effect queue.Event
}

func compileTriggers(specs []manifest.Trigger) (triggers []trigger, err error) {
	for i, spec := range specs {
		t, err := compileTrigger(spec)
		if err != nil {
			return nil, fmt.Errorf("triggers[%d]: %w", i, err)
		}
		triggers = append(triggers, t)
	}
	return triggers, nil
}

func compileTrigger(spec manifest.Trigger) (t trigger, err error) {
	t.covers = spec.Covers
	for _, text := range spec.Changed {
		path, err := expr.ParsePath(text)
		if err != nil {
			return t, fmt.Errorf("changed: %w", err)
		}
		t.changed = append(t.changed, path)
	}
	if spec.When != "" {
		if t.when, err = expr.CompileCondition(spec.When); err != nil {
			return t, fmt.Errorf("when: %w", err)
		}
	}

	t.effect.Priority, t.effect.Interrupt = int(spec.Priority), spec.Interrupt
	if spec.Throttle != nil {
		t.effect.Quiet, t.effect.Max = spec.Throttle.Duration, spec.Throttle.Duration
	}
	if spec.Debounce != nil {
		t.effect.Quiet, t.effect.Max = spec.Debounce.Quiet.Duration, spec.Debounce.Max.Duration
	}
	if spec.Delay != nil {
		t.effect.Delay = spec.Delay.Duration
	}
	switch spec.Backoff {
	case manifest.BackoffReset:
		t.effect.Backoff = queue.Reset
	case manifest.BackoffWait:
		t.effect.Backoff = queue.Wait
	}
	return t, nil
}

func (t trigger) needsBody() bool {
	return t.when != nil && !t.when.MetadataOnly() ||
		slices.ContainsFunc(t.changed, func(p expr.Path) bool { return !p.MetadataOnly() })
}

func (t trigger) matches(c change) (bool, error) {
	event, _ := c.kind()
	if !t.covers(event) {
		return false, nil
	}
	differs := func(p expr.Path) bool {
		return !reflect.DeepEqual(p.Values(c.before.body()), p.Values(c.after.body()))
	}
	if event == manifest.EventUpdate && len(t.changed) > 0 && !slices.ContainsFunc(t.changed, differs) {
		return false, nil
	}
	if t.when == nil {
		return true, nil
	}
	return t.when.Eval(c.latest().body(), c.before.body())
}

// decide returns the event that a change gives, without key and cause, unless
// the triggers drop it.
func (in *Input) decide(r cluster.Resource, c change, listed bool, out *collector) (e queue.Event, matched bool) {
	if listed {
		return e, true
	}
	if len(in.triggers) == 0 {
		if in.For {
			e.Backoff = defaultBackoff(r, c)
		}
		return e, true
	}
	e, matched, err := firstMatch(in.triggers, c)
	out.fail(err)
	return e, matched
}

// firstMatch returns the effect of the first trigger that matches. One that fails matches, with no effect.
func firstMatch(triggers []trigger, c change) (e queue.Event, matched bool, err error) {
	for i, t := range triggers {
		switch matched, err := t.matches(c); {
		case err != nil:
			return e, true, fmt.Errorf("triggers[%d].when: %w", i, err)
		case matched:
			return t.effect, true, nil
		}
	}
	return e, false, nil
}

// defaultBackoff judges a change to a for object that has no triggers.
func defaultBackoff(r cluster.Resource, c change) queue.Backoff {
	if c.before == nil || c.after == nil || c.after.Deleting && !c.before.Deleting {
		return queue.Reset
	}
	if statusMovesGeneration(r) {
		if !equalExcept(c.before.body(), c.after.body(), "metadata", "status") {
			return queue.Reset
		}
	} else {
		if c.before.Generation != c.after.Generation {
			return queue.Reset
		}
		// An aggregated API may count no generations, and then a new spec looks like a new status.
		if !r.Custom || c.after.Generation == 0 {
			return queue.Bypass
		}
	}
	before, _ := c.before.body()["metadata"].(map[string]any)
	after, _ := c.after.body()["metadata"].(map[string]any)
	if equalExcept(before, after, "resourceVersion", "generation") {
		return queue.Wait
	}
	return queue.Bypass
}

// statusMovesGeneration reports whether only the body tells a new spec from a new status.
func statusMovesGeneration(r cluster.Resource) bool { return r.Custom && !r.HasStatus }

func equalExcept(a, b map[string]any, fields ...string) bool {
	a, b = maps.Clone(a), maps.Clone(b)
	for _, field := range fields {
		delete(a, field)
		delete(b, field)
	}
	return reflect.DeepEqual(a, b)
}
