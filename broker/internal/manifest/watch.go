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

// Mapping finds the keys of a watched object. Exactly one way is set, except
// that ReferencedBy and SelectedBy may stand together.
type Mapping struct {
	// Owner maps to the controlling owner, if it is of the for kind.
	Owner *Owner `json:"owner,omitempty"`
	// Annotation maps to the for object that is named in this annotation.
	Annotation string `json:"annotation,omitempty"`
	// Label maps to the for object that is named in this label.
	Label string `json:"label,omitempty"`
	// ReferencedBy maps to the for objects that point at the object.
	ReferencedBy *ReferencedBy `json:"referencedBy,omitempty"`
	// SelectedBy maps to the for objects whose selector matches the object.
	SelectedBy *SelectedBy `json:"selectedBy,omitempty"`
	// All maps to every for object in the object's namespace, or in the cluster.
	All Scope `json:"all,omitempty"`
	// Keys is a CEL expression over object that returns the keys.
	Keys string `json:"keys,omitempty"`
	// Worker leaves the keys to the workers that declare a watch of this kind. The watch's
	// triggers then stand in front of their handlers. It needs shareObjects.
	Worker *Worker `json:"worker,omitempty"`

	// Via first climbs controlling owners through these kinds. It stands beside Owner or ReferencedBy.
	Via []Resource `json:"via,omitempty"`
}

// Owner selects the mapping to the controlling owner. It has no options.
type Owner struct{}

// Worker selects the mapping by a worker's own handlers. It has no options.
type Worker struct{}

// ReferencedBy says where a for object holds its references. Exactly one field is set.
// +kubebuilder:validation:XValidation:rule="(has(self.path) && size(self.path) > 0) != (has(self.keys) && size(self.keys) > 0)",message="set exactly one of path and keys"
type ReferencedBy struct {
	// Path leads to names, or to maps with name and optional namespace, kind and apiVersion.
	Path string `json:"path,omitempty"`
	// Keys is a CEL expression over the for object that returns the same.
	Keys string `json:"keys,omitempty"`
}

// SelectedBy says where a for object holds its selector.
type SelectedBy struct {
	// Path leads to a label selector, or a plain label map, in the for object.
	// +kubebuilder:validation:MinLength=1
	Path string `json:"path"`
	// LabelsPath leads to the labels in the watched object. Default: metadata.labels.
	LabelsPath string `json:"labelsPath,omitempty"`
	// EmptyMatches is what a missing or empty selector matches. Default: None.
	EmptyMatches EmptyMatches `json:"emptyMatches,omitempty"`
}

// EffectiveLabelsPath returns LabelsPath, or its default.
func (s SelectedBy) EffectiveLabelsPath() string {
	if s.LabelsPath != "" {
		return s.LabelsPath
	}
	return "metadata.labels"
}

// EmptyMatches is what a missing or empty selector matches.
// +kubebuilder:validation:Enum=None;All
type EmptyMatches string

// The values of EmptyMatches.
const (
	EmptyMatchesNone EmptyMatches = "None"
	EmptyMatchesAll  EmptyMatches = "All"
)

// Scope is how far the all mapping reaches.
// +kubebuilder:validation:Enum=Namespace;Cluster
type Scope string

// The values of Scope.
const (
	ScopeNamespace Scope = "Namespace"
	ScopeCluster   Scope = "Cluster"
)
