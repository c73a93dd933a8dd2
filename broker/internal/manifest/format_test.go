package manifest

import (
	"cmp"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// newFields has each field that the first release lacks, with a spec that uses it.
var newFields = map[string]Spec{
	"shareObjects":                          {ShareObjects: true},
	"watches.map.worker":                    {Watches: []Watch{{}, {Map: Mapping{Worker: &Worker{}}}}},
	"watches.map.existingOnly":              {Watches: []Watch{{Map: Mapping{ExistingOnly: true}}}},
	"watches.map.owner.controllerOnly":      {Watches: []Watch{{Map: Mapping{Owner: &Owner{ControllerOnly: new(true)}}}}},
	"watches.map.selectedBy.missingMatches": {Watches: []Watch{{Map: Mapping{SelectedBy: &SelectedBy{MissingMatches: EmptyMatchesNone}}}}},
	"watches.map.selectedBy.namespaces":     {Watches: []Watch{{Map: Mapping{SelectedBy: &SelectedBy{Namespaces: SameNamespace}}}}},
	"history":                               {History: &History{}},
	"groups":                                {Groups: &Groups{}},
	"retry.giveUpAfter":                     {Retry: &Retry{GiveUpAfter: &metav1.Duration{}}},
	"for.triggers.interrupt":                {For: &For{Triggers: []Trigger{{}, {Interrupt: true}}}},
	"watches.triggers.interrupt":            {Watches: []Watch{{}, {Triggers: []Trigger{{}, {Interrupt: true}}}}},
}

// fieldPaths lists the JSON paths in a type. It does not look inside a new field, or another package's type.
func fieldPaths(t reflect.Type, prefix string) (paths []string) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct || t.PkgPath() != reflect.TypeFor[Spec]().PkgPath() {
		return nil
	}
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if field.Anonymous && name == "" {
			paths = append(paths, fieldPaths(field.Type, prefix)...)
			continue
		}
		path := prefix + cmp.Or(name, field.Name)
		paths = append(paths, path)
		if _, isNew := newFields[path]; !isNew {
			paths = append(paths, fieldPaths(field.Type, path+".")...)
		}
	}
	return paths
}

// A broker of the first release cannot read a spec with a field that it lacks. The same holds
// for a new value of an old field, which this test cannot see.
func TestEveryFieldIsInTheFirstReleaseOrNeedsFormat2(t *testing.T) {
	released := strings.Fields(string(must(os.ReadFile("testdata/format-1-fields.txt"))))
	for _, path := range fieldPaths(reflect.TypeFor[Spec](), "") {
		if spec, isNew := newFields[path]; isNew {
			if got := spec.Format2Fields(); !slices.Equal(got, []string{path}) {
				t.Errorf("a spec with %s needs format 2 for %q", path, got)
			}
		} else if !slices.Contains(released, path) {
			t.Errorf("the first release lacks %s: add it to Spec.Format2Fields and to newFields", path)
		}
	}
}

func TestASpecOfTheFirstReleaseStaysInFormat1(t *testing.T) {
	spec := Spec{For: &For{Triggers: []Trigger{{}}}, Watches: []Watch{{Map: Mapping{Owner: &Owner{}}}}, Requires: []Requirement{{}}, Retry: &Retry{}}
	if got := spec.Format2Fields(); len(got) > 0 {
		t.Errorf("it needs format 2 for %q", got)
	}
}
