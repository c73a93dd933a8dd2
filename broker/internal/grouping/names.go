package grouping

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"unicode"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/expr"
	"github.com/reconq/reconq/broker/internal/queue"
)

// maxDeleted is how many deleted objects keep their groups.
const maxDeleted = 10_000

// groupOf reads an object's group. One without a value at the path, or with an error, is in the group "".
func groupOf(path expr.Path, o *cache.Object) (string, error) {
	values := path.Values(o.Body())
	if len(values) == 0 {
		return "", nil
	}
	switch value := values[0].(type) {
	case map[string]any, []any:
		return "", fmt.Errorf(`%s is a map or a list in object %q, which is therefore in the group ""; groups.path must lead to a name`, path, o.Key())
	default:
		return validName(fmt.Sprint(value)), nil
	}
}

// validName shortens a text that cannot be a group's name, in a way that keeps different texts apart.
func validName(text string) string {
	if queue.CheckGroup(text) == nil {
		return text
	}
	start := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return '_'
		}
		return r
	}, fmt.Sprintf("%.50s", text))
	digest := sha256.Sum256([]byte(text))
	return fmt.Sprintf("%s~%x", start, digest[:8])
}

// names has the groups of the objects that exist, and of those that were deleted last.
type names struct {
	existing map[string]string
	// Once deleted is half full, it takes the place of deletedEarlier.
	deleted, deletedEarlier map[string]string
}

func newNames() names { return names{existing: map[string]string{}, deleted: map[string]string{}} }

func (n *names) get(key string) (group string, known bool) {
	for _, m := range [...]map[string]string{n.existing, n.deleted, n.deletedEarlier} {
		if group, known = m[key]; known {
			break
		}
	}
	return group, known
}

// set records an object's group, and reports whether the object is new or its group has changed.
func (n *names) set(key, group string) bool {
	old, known := n.existing[key]
	n.existing[key] = group
	return !known || old != group
}

// remove records a deleted object. The caller passes the group of its last state, because an object may
// have been created and deleted without ever being passed to set.
func (n *names) remove(key, group string) {
	if delete(n.existing, key); len(n.deleted) == maxDeleted/2 {
		n.deleted, n.deletedEarlier = map[string]string{}, n.deleted
	}
	n.deleted[key] = group
}
