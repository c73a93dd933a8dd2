package manifest

// Mapping finds the keys of a watched object. Exactly one way is set, except
// that ReferencedBy and SelectedBy may stand together.
type Mapping struct {
	// Owner maps to the object's owner, if that is of the for kind.
	Owner *Owner `json:"owner,omitempty"`
	// Annotation maps to the for objects that this annotation names, with commas between them.
	Annotation string `json:"annotation,omitempty"`
	// Label maps to the for object that is named in this label.
	Label string `json:"label,omitempty"`
	// ReferencedBy maps to the for objects that point at the object.
	ReferencedBy *ReferencedBy `json:"referencedBy,omitempty"`
	// SelectedBy maps to the for objects whose selector matches the object.
	SelectedBy *SelectedBy `json:"selectedBy,omitempty"`
	// All maps to every for object in the object's namespace, or in the cluster. A Namespace counts as being in itself.
	All Scope `json:"all,omitempty"`
	// Keys is a CEL expression over object that returns the keys.
	Keys string `json:"keys,omitempty"`
	// Worker leaves the keys to the workers that declare a watch of this kind. The watch's
	// triggers then stand in front of their handlers. It needs shareObjects.
	Worker *Worker `json:"worker,omitempty"`

	// Via first climbs controlling owners through these kinds. It stands beside Owner or ReferencedBy.
	Via []Resource `json:"via,omitempty"`
	// ExistingOnly leaves out each key whose for object does not exist, or does not pass the selectors of for. Default: false.
	ExistingOnly bool `json:"existingOnly,omitempty"`
}

// Owner selects the mapping by owner references.
type Owner struct {
	// ControllerOnly maps to the controlling owner alone. With false, every owner of the for kind gets a run. Default: true.
	ControllerOnly *bool `json:"controllerOnly,omitempty"`
}

// MapsToEveryOwner reports whether owners that are not the controller count too. A nil Owner maps to none.
func (o *Owner) MapsToEveryOwner() bool {
	return o != nil && o.ControllerOnly != nil && !*o.ControllerOnly
}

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
	// EmptyMatches is what an empty selector matches. Default: None.
	EmptyMatches EmptyMatches `json:"emptyMatches,omitempty"`
	// MissingMatches is what a for object without a selector matches. Default: the same as EmptyMatches.
	MissingMatches EmptyMatches `json:"missingMatches,omitempty"`
	// Namespaces is where a selector matches objects: in its for object's namespace, or in all. Default: Same.
	Namespaces SelectedNamespaces `json:"namespaces,omitempty"`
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

// SelectedNamespaces is where a selector matches objects.
// +kubebuilder:validation:Enum=Same;All
type SelectedNamespaces string

// The values of SelectedNamespaces.
const (
	SameNamespace SelectedNamespaces = "Same"
	AllNamespaces SelectedNamespaces = "All"
)

// Scope is how far the all mapping reaches.
// +kubebuilder:validation:Enum=Namespace;Cluster
type Scope string

// The values of Scope.
const (
	ScopeNamespace Scope = "Namespace"
	ScopeCluster   Scope = "Cluster"
)
