package pathcheck

import (
	"maps"
	"slices"

	"github.com/reconq/reconq/broker/internal/expr"
)

// form is the type of a value, as a message names it.
type form string

const (
	formUnknown form = "anything"
	formText    form = "a string"
	formNumber  form = "a number"
	formBoolean form = "a boolean"
	formList    form = "a list"
	formObject  form = "a map"
)

// Shape is what is known of the values at some place in a kind. Shapes can form cycles, and never change once built.
type Shape struct {
	form   form
	fields map[string]*Shape
	// rest is the shape of a list's elements, or of a map's values under any other key. It is nil if a map has no other keys.
	rest *Shape
	// mayHaveNewerFields says that fields comes from a Go type, which a later Kubernetes may have added to.
	mayHaveNewerFields bool
}

var anything = &Shape{form: formUnknown}

// field returns the shape of a field, or nil if there can be no such field.
func (s *Shape) field(name string) *Shape {
	switch {
	case s.form == formUnknown:
		return anything
	case s.form != formObject:
		return nil
	case s.fields[name] != nil:
		return s.fields[name]
	}
	return s.rest
}

func (s *Shape) fieldNames() []string { return slices.Sorted(maps.Keys(s.fields)) }

// children returns the shapes that [*] leads to.
func (s *Shape) children() (all []*Shape) {
	if s.form == formUnknown {
		return []*Shape{anything}
	}
	for _, name := range s.fieldNames() {
		all = append(all, s.fields[name])
	}
	if s.rest != nil {
		all = append(all, s.rest)
	}
	return all
}

func (s *Shape) mayHoldText() bool {
	children := s.children()
	if s.rest != nil {
		children = []*Shape{s.rest}
	}
	return !slices.ContainsFunc(children, func(c *Shape) bool { return c.form != formText && c.form != formUnknown })
}

// follow takes as many steps as it can. It returns their number, and the shapes that they lead to, of which there is at least one.
func follow(root *Shape, steps []string) (found []*Shape, taken int) {
	found = []*Shape{root}
	for i, step := range steps {
		var next []*Shape
		for _, s := range found {
			candidates := []*Shape{s.field(step)}
			if step == expr.Every {
				candidates = s.children()
			}
			for _, c := range candidates {
				if c != nil && !slices.Contains(next, c) {
					next = append(next, c)
				}
			}
		}
		if len(next) == 0 {
			return found, i
		}
		found = next
	}
	return found, len(steps)
}
