package rule

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
)

// objectName is a name as people write it in a label, an annotation or a field. The namespace may be empty.
type objectName struct{ namespace, name string }

// hasFreeNames reports whether a kind's names may be other than DNS subdomains, as "system:node" is.
func hasFreeNames(kind schema.GroupKind) bool {
	return slices.Contains([]string{"rbac.authorization.k8s.io", "certificates.k8s.io", "events.k8s.io", "apiregistration.k8s.io"}, kind.Group) ||
		slices.Contains([]string{"Event", "IPAddress.networking.k8s.io", "LeaseCandidate.coordination.k8s.io", "PodDisruptionBudget.policy"}, kind.String())
}

// parseNames reads a list of "name" or "namespace/name", with commas or line breaks between them.
// A name without a namespace gets home. invalid is the first entry that cannot be a name.
//
// The whole text counts as a name too if the kind's names may hold commas, or if no entry is a valid name.
// An aggregated API can have any rules for its names, and a spare run is safer than a lost one.
func parseNames(home, text string, freeNames bool) (names []objectName, invalid string) {
	for entry := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == '\n' }) {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		if n, ok := splitName(home, entry); ok && n.isValid(freeNames) {
			names = append(names, n)
		} else {
			invalid = cmp.Or(invalid, entry)
		}
	}
	mayBeOneName := freeNames && !strings.Contains(text, "\n") || len(names) == 0 && invalid != ""
	if whole, ok := splitName(home, text); ok && mayBeOneName && !slices.Contains(names, whole) {
		names = append(names, whole)
	}
	return names, invalid
}

func (n objectName) isValid(freeNames bool) bool {
	return (n.namespace == "" || len(validation.IsDNS1123Label(n.namespace)) == 0) && (freeNames || len(validation.IsDNS1123Subdomain(n.name)) == 0)
}

// splitName reads "name" or "namespace/name". A name without a namespace gets home.
func splitName(home, text string) (_ objectName, ok bool) {
	namespace, name, qualified := strings.Cut(text, "/")
	if !qualified {
		namespace, name = "", text
	}
	return objectName{cmp.Or(namespace, home), name}, name != "" && !strings.Contains(name, "/")
}

// notAName returns the error for a value that cannot be a name, or nil if the value is empty.
func notAName(value string) error {
	if value == "" {
		return nil
	}
	return fmt.Errorf("%.100q cannot be an object's name; write name or namespace/name, with commas between several", value)
}
