// Package manifest defines the ReconcileQueue manifest, reads it from files and
// checks it. The same types describe the cluster-scoped custom resource.
//
// +groupName=reconq.dev
// +versionName=v1
package manifest

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The identity of a manifest.
const (
	Group      = "reconq.dev"
	APIVersion = Group + "/v1"
	Kind       = "ReconcileQueue"
	Plural     = "reconcilequeues"
)

// ReconcileQueue describes one queue: the events that feed it, and how its keys
// are retried and limited.
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="For",type=string,JSONPath=`.spec.for.kind`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ReconcileQueue struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec may be empty: such a queue is fed by Enqueue alone.
	// +optional
	Spec Spec `json:"spec"`
	// Status is written by the brokers. In a file it is ignored.
	// +optional
	Status Status `json:"status,omitzero"`
}

// Status says what the brokers have made of a resource.
type Status struct {
	// ObservedGeneration is the generation that the conditions speak of.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions are Accepted (the spec is valid, and no file overrides it), Ready (the queue is active
	// by this spec), and Warning, which is there only while a path in the spec can never give a value.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Spec is the configuration of a queue. Every field is optional.
type Spec struct {
	// For names the kind that the keys refer to, and watches it.
	For *For `json:"for,omitempty"`
	// Watches turn events on other kinds into keys.
	// +kubebuilder:validation:MaxItems=256
	Watches []Watch `json:"watches,omitempty"`
	// Requires keeps the queue pending until these objects exist and pass their checks.
	Requires []Requirement `json:"requires,omitempty"`
	// ShareObjects lets the queue's workers read objects through the brokers, and declare
	// watches. It shows them what the brokers can see. Default: false.
	ShareObjects bool `json:"shareObjects,omitempty"`

	// ResyncPeriod is how often every object of the for kind is enqueued. Default: never.
	// +kubebuilder:validation:XValidation:rule="duration(self) == duration('0s') || duration(self) >= duration('100ms') && duration(self) <= duration('87600h')",message="must be a duration such as 30s, from 100ms to 87600h, or 0s"
	ResyncPeriod *metav1.Duration `json:"resyncPeriod,omitempty"`
	// RequeueJitterPercent is the most that is added to a worker's requeue delay. Default: 0.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	RequeueJitterPercent int32 `json:"requeueJitterPercent,omitempty"`
	// MinInterval is the least time between the starts of two runs of one key. Default: none.
	// +kubebuilder:validation:XValidation:rule="duration(self) == duration('0s') || duration(self) >= duration('1ms') && duration(self) <= duration('87600h')",message="must be a duration such as 30s, from 1ms to 87600h, or 0s"
	MinInterval *metav1.Duration `json:"minInterval,omitempty"`
	// RateLimit bounds leases per period, over all brokers. Default: none.
	RateLimit *RateLimit `json:"rateLimit,omitempty"`
	// MaxInFlight bounds leases at once, over all brokers. Default: 0, no limit.
	// +kubebuilder:validation:Minimum=0
	MaxInFlight int32 `json:"maxInFlight,omitempty"`
	// History bounds what the queue remembers of its runs. Default: 4Mi, and 10 runs of each key.
	History *History `json:"history,omitempty"`
	// Groups divides the keys, and has the limits of each group. Default: none.
	Groups *Groups `json:"groups,omitempty"`
	// Fairness says who takes turns at equal priority. Default: None.
	Fairness Fairness `json:"fairness,omitempty"`
	// LeaseTTL is how long a lease lasts unless it is renewed. Default: 15s.
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('500ms') && duration(self) <= duration('87600h')",message="must be a duration such as 30s, from 500ms to 87600h"
	LeaseTTL *metav1.Duration `json:"leaseTTL,omitempty"`
	// RunTimeout is how long after its start a lease can still be renewed. Default: for ever.
	// +kubebuilder:validation:XValidation:rule="duration(self) == duration('0s') || duration(self) >= duration('1ms') && duration(self) <= duration('87600h')",message="must be a duration such as 30s, from 1ms to 87600h, or 0s"
	RunTimeout *metav1.Duration `json:"runTimeout,omitempty"`
	// ParkedTTL is how long a parked key is kept. Default: 168h.
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1ms') && duration(self) <= duration('87600h')",message="must be a duration such as 30s, from 1ms to 87600h"
	ParkedTTL *metav1.Duration `json:"parkedTTL,omitempty"`
	// MaxKeys is the size past which Enqueue refuses new keys. Default: 5,000,000.
	// +kubebuilder:validation:Minimum=1
	MaxKeys *int32 `json:"maxKeys,omitempty"`
	// Retry says how failing keys run again.
	Retry *Retry `json:"retry,omitempty"`
}

// Retry is the backoff of failing keys, and the limits that hold for retries alone.
// +kubebuilder:validation:XValidation:rule="!has(self.initialDelay) || !has(self.maxDelay) || duration(self.maxDelay) >= duration(self.initialDelay)",message="maxDelay must be at least initialDelay"
type Retry struct {
	// InitialDelay follows the first failure, and doubles with each further one. Default: 5ms.
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1ms') && duration(self) <= duration('87600h')",message="must be a duration such as 30s, from 1ms to 87600h"
	InitialDelay *metav1.Duration `json:"initialDelay,omitempty"`
	// MaxDelay is where the doubling stops. Default: 1000s.
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1ms') && duration(self) <= duration('87600h')",message="must be a duration such as 30s, from 1ms to 87600h"
	MaxDelay *metav1.Duration `json:"maxDelay,omitempty"`
	// JitterPercent is the most that is added to each delay. Default: 10.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	JitterPercent *int32 `json:"jitterPercent,omitempty"`
	// MaxAttempts is the number of failures that parks a key. Default: 0, no limit.
	// +kubebuilder:validation:Minimum=0
	MaxAttempts int32 `json:"maxAttempts,omitempty"`
	// GiveUpAfter parks a key only once it has been failing for this long. With MaxAttempts, both
	// must be reached. Default: none.
	// +kubebuilder:validation:XValidation:rule="duration(self) == duration('0s') || duration(self) >= duration('1ms') && duration(self) <= duration('87600h')",message="must be a duration such as 30s, from 1ms to 87600h, or 0s"
	GiveUpAfter *metav1.Duration `json:"giveUpAfter,omitempty"`
	// RateLimit bounds retries per period. Default: none.
	RateLimit *RateLimit `json:"rateLimit,omitempty"`
	// MaxInFlight bounds retries at once. Default: 0, no limit.
	// +kubebuilder:validation:Minimum=0
	MaxInFlight int32 `json:"maxInFlight,omitempty"`
}

// RateLimit is a token bucket of leases.
type RateLimit struct {
	// Limit is the number of leases per period.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000000
	Limit int32 `json:"limit"`
	// Period is the time that Limit is spread over. Default: 1s.
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('1ms') && duration(self) <= duration('87600h')",message="must be a duration such as 30s, from 1ms to 87600h"
	Period *metav1.Duration `json:"period,omitempty"`
	// Burst is how many leases may start at once after a lull. Default: what
	// the limit allows in 100ms, at least 1 and at most Limit.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000000
	Burst *int32 `json:"burst,omitempty"`
}

// Fairness says who takes turns among ready keys of equal priority.
// +kubebuilder:validation:Enum=None;Namespace;Group
type Fairness string

// The values of Fairness.
const (
	FairnessNone      Fairness = "None"
	FairnessNamespace Fairness = "Namespace"
	FairnessGroup     Fairness = "Group"
)

// Requirement is an object without which a queue stays pending.
type Requirement struct {
	Resource `json:",inline"`

	// Namespace is left out for a cluster-scoped object.
	Namespace string `json:"namespace,omitempty"`
	// Name is the name of the object.
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
	// When is a CEL condition over object. Default: it is enough that the object exists.
	When string `json:"when,omitempty"`
}
