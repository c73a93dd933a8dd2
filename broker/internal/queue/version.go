package queue

import (
	"cmp"
	"fmt"
	"strings"
)

const (
	maxVersionDigits = 64
	maxResourceBytes = 317 // a DNS label, a dot and a DNS subdomain

	// MaxReadVersions bounds the resources that a queue keeps a version for. Once
	// it has that many it may have missed one, and every run has to read live.
	MaxReadVersions = 256
)

// ReadVersion is the resourceVersion that a worker's cache of a resource must
// have reached.
type ReadVersion struct {
	Resource, Version string
}

// Check says why v cannot be stored.
func (v ReadVersion) Check() error {
	if v.Resource == "" || len(v.Resource) > maxResourceBytes || strings.Trim(v.Resource, "abcdefghijklmnopqrstuvwxyz0123456789-.") != "" {
		return fmt.Errorf("resource %.80q must be 1 to %d lower-case letters, digits, '-' and '.', as in \"deployments.apps\"", v.Resource, maxResourceBytes)
	}
	if !Ordered(v.Version) {
		return fmt.Errorf("resource version %.80q must be 1 to %d digits, the first not zero", v.Version, maxVersionDigits)
	}
	return nil
}

// Ordered says whether a resourceVersion can be compared with others. Stores take
// no other kind.
func Ordered(version string) bool {
	return version != "" && version[0] != '0' && len(version) <= maxVersionDigits && strings.Trim(version, "0123456789") == ""
}

// CompareVersions orders two Ordered versions. The empty one comes before all.
func CompareVersions(a, b string) int {
	return cmp.Or(cmp.Compare(len(a), len(b)), strings.Compare(a, b))
}
