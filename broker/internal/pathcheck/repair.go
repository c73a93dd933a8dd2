package pathcheck

import (
	"slices"
	"strings"

	"github.com/reconq/reconq/broker/internal/expr"
	"github.com/reconq/reconq/broker/internal/manifest"
)

// A guess at what a path should have been makes up to maxRepairs edits. One edit adds up to maxDepth steps.
const maxRepairs, maxDepth = 3, 4

// repair returns a path that works and is near the given one, or nil.
func (u use) repair(root *Shape, steps []string, edits int) []string {
	found, taken := follow(root, steps)
	if taken == len(steps) && slices.ContainsFunc(found, u.accepts) {
		return steps
	}
	if edits == 0 {
		return nil
	}
	for _, edited := range u.edits(root, found[0], steps[:taken], steps[taken:]) {
		if fixed := u.repair(root, edited, edits-1); fixed != nil {
			return fixed
		}
	}
	return nil
}

// edits returns other paths to try, the likeliest first. The steps in done lead to the shape at, and those in left do not go on from there.
func (u use) edits(root, at *Shape, done, left []string) (paths [][]string) {
	add := func(middle []string, rest []string) { paths = append(paths, slices.Concat(done, middle, rest)) }
	switch {
	case at.form == formList:
		add([]string{expr.Every}, left)
	case len(left) == 0:
		// The path stops short of a field such as secretName or selector.
		suffix := map[purpose]string{asReference: "name", asGroup: "name", asSelector: "selector", asLabels: "labels"}[u.purpose]
		for _, name := range at.fieldNames() {
			if strings.HasSuffix(strings.ToLower(name), suffix) {
				add([]string{name}, nil)
			}
		}
	case left[0] == expr.Every:
		add(nil, left[1:])
	case at.form == formObject:
		if near := manifest.Nearest(left[0], at.fieldNames()); near != "" {
			add([]string{near}, left[1:])
		}
		if len(left) > 1 && at.fields[left[1]] != nil {
			add(nil, left[1:])
		}
		if way := wayTo(at, left[0]); way != nil {
			add(way, left)
		}
	case !slices.Contains(left, expr.Every):
		// A key with dots, such as tls.crt, was written without brackets.
		last := len(done) - 1
		if parents, _ := follow(root, done[:last]); done[last] != expr.Every && parents[0].fields[done[last]] == nil {
			paths = append(paths, append(slices.Clone(done[:last]), done[last]+"."+strings.Join(left, ".")))
		}
	}
	return paths
}

// wayTo returns the fewest steps to a map that has a field of this name, or nil.
func wayTo(from *Shape, name string) []string {
	type way struct {
		steps []string
		to    *Shape
	}
	seen := map[*Shape]bool{from: true}
	for ways := []way{{nil, from}}; len(ways) > 0; ways = ways[1:] {
		w := ways[0]
		if w.to.fields[name] != nil {
			return w.steps
		}
		extend := func(step string, to *Shape) {
			if len(w.steps) < maxDepth && !seen[to] {
				seen[to], ways = true, append(ways, way{append(slices.Clone(w.steps), step), to})
			}
		}
		if w.to.form == formList {
			extend(expr.Every, w.to.rest)
		}
		for _, field := range w.to.fieldNames() {
			extend(field, w.to.fields[field])
		}
	}
	return nil
}
