package manifest

import "k8s.io/apimachinery/pkg/api/resource"

const (
	defaultHistorySize, minHistorySize, maxHistorySize = 4 << 20, 64 << 10, 1 << 30
	defaultRunsPerKey, maxRunsPerKey                   = 10, 100
)

// History bounds what a queue remembers of its runs.
type History struct {
	// MaxSize is the most of the store's memory that it takes, from 64Ki to 1Gi. 0 turns it off. Default: 4Mi.
	MaxSize *resource.Quantity `json:"maxSize,omitempty"`
	// RunsPerKey is how many runs of a key are kept. It takes 7 to tell a loop. Default: 10.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	RunsPerKey *int32 `json:"runsPerKey,omitempty"`
}

// HistoryLimits returns the history's maxSize in bytes, and its runsPerKey.
func (s Spec) HistoryLimits() (maxSize int64, runsPerKey int) {
	maxSize, runsPerKey = defaultHistorySize, defaultRunsPerKey
	if h := s.History; h != nil && h.MaxSize != nil {
		maxSize = h.MaxSize.Value()
	}
	if h := s.History; h != nil && h.RunsPerKey != nil {
		runsPerKey = int(*h.RunsPerKey)
	}
	return maxSize, runsPerKey
}

func (c *checker) history(at fieldPath, h *History) {
	if h == nil {
		return
	}
	if size := h.MaxSize; size != nil && !size.IsZero() && (size.CmpInt64(minHistorySize) < 0 || size.CmpInt64(maxHistorySize) > 0) {
		c.report(at.child("maxSize"), "%s is outside 64Ki to 1Gi; write a size such as 4Mi, or 0 for no history", size)
	}
	c.number(at.child("runsPerKey"), h.RunsPerKey, 1, maxRunsPerKey)
}
