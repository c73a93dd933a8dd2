package main

import (
	"maps"
	"slices"
	"strings"
)

// null is the value of a JSON field that was printed, but was never set.
const null = "null"

// description is a set of lines of the form "subject: value". A subject may have
// several lines, such as one for each label of a metric.
type description map[string]bool

func (d description) add(subject, value string) { d[subject+": "+value] = true }

func (d description) sorted() []string { return slices.Sorted(maps.Keys(d)) }

// about returns the lines that have the same subject as line.
func (d description) about(line string) (lines []string) {
	subject, _, _ := strings.Cut(line, ": ")
	for other := range d {
		if strings.HasPrefix(other, subject+": ") {
			lines = append(lines, other)
		}
	}
	slices.Sort(lines)
	return lines
}

// keeps reports whether d keeps the promise of a released line. The type of a JSON field
// that was only seen as null is unknown, so any type keeps that promise.
func (d description) keeps(line string) bool {
	return d[line] || strings.HasSuffix(line, ": "+null) && len(d.about(line)) > 0
}
