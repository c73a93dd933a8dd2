package manifest

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reconq/reconq/broker/internal/queue"
)

func (c *checker) watches(spec fieldPath, s *Spec) {
	if s.For != nil {
		c.source(spec.child("for"), s.For.Source)
		c.triggers(spec.child("for"), s.For.Triggers)
	}
	first := map[string]int{}
	for i, w := range s.Watches {
		at, name := spec.child("watches").index(i), w.EffectiveName()
		switch j, taken := first[name]; {
		case name == "":
		case name == ForWatchName:
			c.report(at.child("name"), "%q is reserved for the watch on spec.for; choose another name", name)
		case taken:
			c.report(at.child("name"), "watches[%d] is named %s too; give one a name of its own (the default is the kind in lower case)", j, quote(name))
		default:
			first[name] = i
			if w.Name != "" {
				c.name(at.child("name"), name)
			}
		}
		c.source(at, w.Source)
		c.mapping(at.child("map"), w.Map, s.For != nil)
		c.triggers(at, w.Triggers)
		if w.Map.Worker != nil {
			c.workerWatch(at, w, s.ShareObjects, s.Watches[:i])
		}
	}
}

// workerWatch checks a watch whose mapping is left to workers.
func (c *checker) workerWatch(at fieldPath, w Watch, shareObjects bool, earlier []Watch) {
	if !shareObjects {
		c.report(at.child("map").child("worker"), "shows objects to workers; add shareObjects: true to the spec")
	}
	for _, field := range chosen(map[string]bool{
		"namespaces": len(w.Namespaces) > 0, "labelSelector": w.LabelSelector != nil, "fieldSelector": w.FieldSelector != "", "optional": w.Optional,
	}) {
		c.report(at.child(field), "has no effect beside map.worker, where the workers' declarations say what is watched; remove it")
	}
	if j := slices.IndexFunc(earlier, func(other Watch) bool { return other.Map.Worker != nil && other.Resource == w.Resource }); j >= 0 {
		c.report(at.child("kind"), "watches[%d] leaves this kind to workers too; put all the triggers into one of the two", j)
	}
}

func (c *checker) resource(at fieldPath, r Resource) {
	gvk := r.GroupVersionKind()
	if c.required(at.child("apiVersion"), r.APIVersion, "write one such as v1 or apps/v1") && r.APIVersion != "v1" &&
		(gvk.Group == "core" || len(validation.IsDNS1123Subdomain(gvk.Group)) > 0 || len(validation.IsDNS1035Label(gvk.Version)) > 0) {
		c.report(at.child("apiVersion"), "%s is not an API version; write group/version, as in apps/v1, or v1 for the core group", quote(r.APIVersion))
	}
	if !c.required(at.child("kind"), r.Kind, "write one such as Deployment") {
		return
	}
	// Only a custom kind, whose group holds a dot, may begin in lower case.
	lowerCase := r.Kind[:1] != strings.ToUpper(r.Kind[:1]) && !strings.Contains(gvk.Group, ".")
	if lowerCase || len(validation.IsDNS1035Label(strings.ToLower(r.Kind))) > 0 {
		c.report(at.child("kind"), "%s is not a kind; write it as its objects do, as in Deployment or ConfigMap", quote(r.Kind))
	}
}

func (c *checker) source(at fieldPath, s Source) {
	c.resource(at, s.Resource)
	seen := map[string]bool{}
	for i, namespace := range s.Namespaces {
		if seen[namespace] {
			c.report(at.child("namespaces").index(i), "%s is listed twice; remove one", quote(namespace))
			continue
		}
		seen[namespace] = true
		c.namespace(at.child("namespaces").index(i), namespace)
	}
	if s.LabelSelector != nil {
		c.labelSelector(at.child("labelSelector"), s.LabelSelector)
	}
	// The parser takes anything before an operator for a field, spaces included.
	selector, err := fields.ParseSelector(s.FieldSelector)
	if err != nil || slices.ContainsFunc(selector.Requirements(), func(r fields.Requirement) bool {
		return r.Field == "" || strings.ContainsFunc(r.Field, func(r rune) bool { return needsBrackets(r) && r != '.' })
	}) {
		c.report(at.child("fieldSelector"), "%s is not a field selector; write field=value or field!=value, joined by commas, without spaces", quote(s.FieldSelector))
	}
}

func (c *checker) labelSelector(at fieldPath, s *metav1.LabelSelector) {
	for _, key := range slices.Sorted(maps.Keys(s.MatchLabels)) {
		c.metadataKey(at.child("matchLabels").child(key), key, key)
		c.labelValue(at.child("matchLabels").child(key), s.MatchLabels[key])
	}
	for i, e := range s.MatchExpressions {
		at := at.child("matchExpressions").index(i)
		if c.required(at.child("key"), e.Key, "name the label") {
			c.metadataKey(at.child("key"), e.Key, e.Key)
		}
		withValues := []metav1.LabelSelectorOperator{metav1.LabelSelectorOpIn, metav1.LabelSelectorOpNotIn}
		withoutValues := []metav1.LabelSelectorOperator{metav1.LabelSelectorOpExists, metav1.LabelSelectorOpDoesNotExist}
		c.required(at.child("operator"), string(e.Operator), "write In, NotIn, Exists or DoesNotExist")
		checkEnum(c, at.child("operator"), e.Operator, slices.Concat(withValues, withoutValues)...)
		switch {
		case slices.Contains(withValues, e.Operator) && len(e.Values) == 0:
			c.report(at.child("values"), "required; %s needs at least one value", e.Operator)
		case slices.Contains(withoutValues, e.Operator) && len(e.Values) > 0:
			c.report(at.child("values"), "%s takes no values; remove them", e.Operator)
		}
		for j, value := range e.Values {
			c.labelValue(at.child("values").index(j), value)
		}
	}
}

// metadataKey checks the canonical form of a label's or annotation's key, and shows the written one.
func (c *checker) metadataKey(at fieldPath, written, canonical string) {
	if len(validation.IsQualifiedName(canonical)) > 0 {
		c.report(at, `%s is not a valid key; write one such as team or example.com/team, with at most 63 characters after the "/"`, quote(written))
	}
}

func (c *checker) labelValue(at fieldPath, value string) {
	if len(validation.IsValidLabelValue(value)) > 0 {
		c.report(at, `%s is not a valid label value; use at most 63 letters, digits, "-", "_" and ".", with a letter or digit at each end`, quote(value))
	}
}

func (c *checker) triggers(watch fieldPath, triggers []Trigger) {
	for i, t := range triggers {
		at := watch.child("triggers").index(i)
		if c.trigger(at, t); t.Interrupt && durationOr(t.Delay, 0) != 0 {
			c.report(at.child("interrupt"), "a trigger with a delay cannot interrupt; remove one of the two")
		}
	}
}

func (c *checker) trigger(at fieldPath, t Trigger) {
	before := len(c.problems)
	for i, event := range t.Events {
		c.required(at.child("events").index(i), string(event), "write Create, Update or Delete")
		checkEnum(c, at.child("events").index(i), event, EventCreate, EventUpdate, EventDelete)
	}
	if eventsOK := len(c.problems) == before; eventsOK && len(t.Changed) > 0 && !t.Covers(EventUpdate) {
		c.report(at.child("changed"), "applies to Update events only; add Update to events, or remove changed")
	}
	for i, path := range t.Changed {
		c.path(at.child("changed").index(i), path)
	}
	c.cel(at.child("when"), t.When, triggerCondition)

	if timings := chosen(map[string]bool{"throttle": t.Throttle != nil, "debounce": t.Debounce != nil, "delay": t.Delay != nil}); len(timings) > 1 {
		c.report(at, "a trigger has one timing, not %s; keep one", strings.Join(timings, " and "))
	}
	c.durationOrOff(at.child("throttle"), t.Throttle, minDuration)
	c.durationOrOff(at.child("delay"), t.Delay, minDuration)
	if t.Debounce != nil {
		c.debounce(at.child("debounce"), t.Debounce)
	}
	c.number(at.child("priority"), &t.Priority, queue.MinPriority, queue.MaxPriority)
	checkEnum(c, at.child("backoff"), t.Backoff, BackoffBypass, BackoffReset, BackoffWait)
}

func (c *checker) debounce(at fieldPath, d *Debounce) {
	check := func(name string, value *metav1.Duration) bool {
		if value.Duration == 0 {
			c.report(at.child(name), "required, and more than 0; write both, as in {quiet: 500ms, max: 5s}")
			return false
		}
		return c.duration(at.child(name), value, minDuration)
	}
	if quietOK, maxOK := check("quiet", &d.Quiet), check("max", &d.Max); quietOK && maxOK {
		c.notBelow(at.child("max"), &d.Max, "quiet", &d.Quiet)
	}
}

func (c *checker) mapping(at fieldPath, m Mapping, hasFor bool) {
	ways := chosen(map[string]bool{
		"owner": m.Owner != nil, "annotation": m.Annotation != "", "label": m.Label != "", "all": m.All != "",
		"referencedBy": m.ReferencedBy != nil, "selectedBy": m.SelectedBy != nil, "keys": m.Keys != "", "worker": m.Worker != nil,
	})
	switch {
	case len(ways) == 0:
		c.report(at, "no mapping; set one of owner: {}, annotation, label, referencedBy, selectedBy, all, keys or worker: {}")
	case len(ways) > 1 && !slices.Equal(ways, []string{"referencedBy", "selectedBy"}):
		c.report(at, "%s cannot stand together; keep one, or write a watch for each", strings.Join(ways, " and "))
	case !hasFor && m.Keys == "" && m.Worker == nil:
		c.report(at.child(ways[0]), "maps to objects of the for kind; add spec.for, or map with keys")
	case m.ExistingOnly && m.Worker != nil:
		c.report(at.child("existingOnly"), "does not filter the keys that workers give; remove it")
	case m.ExistingOnly && !hasFor:
		c.report(at.child("existingOnly"), "looks for objects of the for kind; add spec.for, or remove it")
	}
	if len(m.Via) > 0 && len(ways) > 0 && m.Owner == nil && m.ReferencedBy == nil {
		c.report(at.child("via"), "works only beside owner or referencedBy; remove it")
	}
	for i, r := range m.Via {
		c.resource(at.child("via").index(i), r)
	}
	if m.Annotation != "" {
		c.metadataKey(at.child("annotation"), m.Annotation, strings.ToLower(m.Annotation))
	}
	if m.Label != "" {
		c.metadataKey(at.child("label"), m.Label, m.Label)
	}
	if m.ReferencedBy != nil {
		c.referencedBy(at.child("referencedBy"), m.ReferencedBy)
	}
	if m.SelectedBy != nil {
		c.selectedBy(at.child("selectedBy"), m.SelectedBy)
	}
	checkEnum(c, at.child("all"), m.All, ScopeNamespace, ScopeCluster)
	c.cel(at.child("keys"), m.Keys, mappingKeys)
}

func (c *checker) referencedBy(at fieldPath, r *ReferencedBy) {
	if (r.Path == "") == (r.Keys == "") {
		c.report(at, "set exactly one of path and keys")
	}
	if r.Path != "" {
		c.path(at.child("path"), r.Path)
	}
	c.cel(at.child("keys"), r.Keys, referenceKeys)
}

func (c *checker) selectedBy(at fieldPath, s *SelectedBy) {
	if c.required(at.child("path"), s.Path, "say where the selector is, as in spec.selector") {
		c.path(at.child("path"), s.Path)
	}
	c.path(at.child("labelsPath"), s.EffectiveLabelsPath())
	checkEnum(c, at.child("emptyMatches"), s.EmptyMatches, EmptyMatchesNone, EmptyMatchesAll)
	checkEnum(c, at.child("missingMatches"), s.MissingMatches, EmptyMatchesNone, EmptyMatchesAll)
	checkEnum(c, at.child("namespaces"), s.Namespaces, SameNamespace, AllNamespaces)
}

// chosen returns the names that are set, sorted.
func chosen(options map[string]bool) []string {
	maps.DeleteFunc(options, func(_ string, set bool) bool { return !set })
	return slices.Sorted(maps.Keys(options))
}
