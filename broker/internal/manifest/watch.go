package manifest

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// ForWatchName is the name of the watch on the for kind. No other watch may take it.
const ForWatchName = "for"

// Resource names a kind of object.
type Resource struct {
	// APIVersion is the group and version, such as apps/v1.
	// +kubebuilder:validation:MinLength=1
	APIVersion string `json:"apiVersion"`
	// Kind is the kind, such as Deployment.
	// +kubebuilder:validation:MinLength=1
	Kind string `json:"kind"`
}

// GroupVersionKind returns the kind in apimachinery's form.
func (r Resource) GroupVersionKind() schema.GroupVersionKind {
	return schema.FromAPIVersionAndKind(r.APIVersion, r.Kind)
}

// Source is a set of objects to list and watch.
type Source struct {
	Resource `json:",inline"`

	// Namespaces narrows the source to these namespaces. Default: all.
	Namespaces []string `json:"namespaces,omitempty"`
	// LabelSelector narrows the source by labels.
	LabelSelector *metav1.LabelSelector `json:"labelSelector,omitempty"`
	// FieldSelector narrows the source by fields, such as status.phase=Running.
	FieldSelector string `json:"fieldSelector,omitempty"`
}

// For is the kind that a queue's keys refer to. Each object maps to its own key.
type For struct {
	Source `json:",inline"`

	// Triggers choose the events that count; the first match decides. Default: every change.
	// +kubebuilder:validation:MaxItems=64
	Triggers []Trigger `json:"triggers,omitempty"`
}

// Watch turns events on a kind into keys.
type Watch struct {
	// Name is unique in the queue. Default: the kind in lower case.
	Name string `json:"name,omitempty"`

	Source `json:",inline"`

	// Optional lets the queue run while this watch is pending.
	Optional bool `json:"optional,omitempty"`
	// Map finds the keys of an object.
	Map Mapping `json:"map"`
	// Triggers choose the events that count; the first match decides. Default: every change.
	// +kubebuilder:validation:MaxItems=64
	Triggers []Trigger `json:"triggers,omitempty"`
}

// EffectiveName returns Name, or its default.
func (w Watch) EffectiveName() string {
	if w.Name != "" {
		return w.Name
	}
	return strings.ToLower(w.Kind)
}

// Trigger matches an event when all of Events, Changed and When do, and says
// how it is enqueued. At most one of Throttle, Debounce and Delay is set.
// +kubebuilder:validation:XValidation:rule="(has(self.throttle) ? 1 : 0) + (has(self.debounce) ? 1 : 0) + (has(self.delay) ? 1 : 0) <= 1",message="a trigger has at most one of throttle, debounce and delay"
// +kubebuilder:validation:XValidation:rule="!has(self.interrupt) || !self.interrupt || !has(self.delay) || duration(self.delay) == duration('0s')",message="a trigger with a delay cannot interrupt"
type Trigger struct {
	// Events are the types of event that match. Default: all, or Update if Changed is set.
	Events []EventType `json:"events,omitempty"`
	// Changed narrows Updates to those in which any of these paths differs.
	Changed []string `json:"changed,omitempty"`
	// When is a CEL condition over object and oldObject.
	When string `json:"when,omitempty"`

	// Throttle runs the key once, this long after the first event.
	// +kubebuilder:validation:XValidation:rule="duration(self) == duration('0s') || duration(self) >= duration('1ms') && duration(self) <= duration('87600h')",message="must be a duration such as 30s, from 1ms to 87600h, or 0s"
	Throttle *metav1.Duration `json:"throttle,omitempty"`
	// Debounce runs the key once its events pause.
	Debounce *Debounce `json:"debounce,omitempty"`
	// Delay sets the key's timer, which outlives an earlier run.
	// +kubebuilder:validation:XValidation:rule="duration(self) == duration('0s') || duration(self) >= duration('1ms') && duration(self) <= duration('87600h')",message="must be a duration such as 30s, from 1ms to 87600h, or 0s"
	Delay *metav1.Duration `json:"delay,omitempty"`
	// Priority is from -100 to 100; higher runs first. Default: 0.
	// +kubebuilder:validation:Minimum=-100
	// +kubebuilder:validation:Maximum=100
	Priority int32 `json:"priority,omitempty"`
	// Backoff says what the event does to a failing key. Default: Bypass.
	Backoff Backoff `json:"backoff,omitempty"`
	// Interrupt asks the key's run to stop, if it has one, so that the next starts at once. Default: false.
	Interrupt bool `json:"interrupt,omitempty"`
}

// Covers reports whether the trigger looks at events of this type.
func (t Trigger) Covers(event EventType) bool {
	if len(t.Events) > 0 {
		return slices.Contains(t.Events, event)
	}
	return len(t.Changed) == 0 || event == EventUpdate
}

// Debounce waits for a pause in a key's events.
// +kubebuilder:validation:XValidation:rule="duration(self.max) >= duration(self.quiet)",message="max must be at least quiet"
type Debounce struct {
	// Quiet is the length of the pause.
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1ms') && duration(self) <= duration('87600h')",message="must be a duration such as 30s, from 1ms to 87600h"
	Quiet metav1.Duration `json:"quiet"`
	// Max is the longest wait after the first event.
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1ms') && duration(self) <= duration('87600h')",message="must be a duration such as 30s, from 1ms to 87600h"
	Max metav1.Duration `json:"max"`
}

// EventType is what happened to an object.
// +kubebuilder:validation:Enum=Create;Update;Delete
type EventType string

// The values of EventType.
const (
	EventCreate EventType = "Create"
	EventUpdate EventType = "Update"
	EventDelete EventType = "Delete"
)

// Backoff is what an event does to a failing key.
// +kubebuilder:validation:Enum=Bypass;Reset;Wait
type Backoff string

// The values of Backoff.
const (
	// BackoffBypass runs the key and keeps its failure count.
	BackoffBypass Backoff = "Bypass"
	// BackoffReset runs the key and zeroes its failure count.
	BackoffReset Backoff = "Reset"
	// BackoffWait joins the key's next retry.
	BackoffWait Backoff = "Wait"
)
