// Package versions builds the example operator as a user's own module, on the oldest and
// the newest controller-runtime that reconq supports, and runs it in each of the adapter's modes.
// It also takes queues from the first release's brokers to today's, and back.
package versions

import (
	"maps"
	"testing"

	"github.com/reconq/reconq/integration/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// release is a version of controller-runtime that a user's project may be on.
type release struct {
	name string
	// requires is what the project's go.mod has before it imports reconq. It is written out
	// here, and not read from one of ours, so that raising ours fails the test.
	requires moduleVersions
	// compiledBy is the go.mod of ours that is on the same versions. The project shares
	// its compiled packages, which saves compiling Kubernetes once more.
	compiledBy string
}

var releases = []release{
	{
		name:       "oldest",
		requires:   moduleVersions{"sigs.k8s.io/controller-runtime": "v0.22.0", "k8s.io/client-go": "v0.34.0"},
		compiledBy: "go.mod",
	},
	{
		name:       "newest",
		requires:   moduleVersions{"sigs.k8s.io/controller-runtime": "v0.25.3", "k8s.io/client-go": "v0.37.2"},
		compiledBy: "integration/go.mod",
	},
}

func TestAnOperatorKeepsItsVersionsAndRuns(t *testing.T) {
	t.Parallel()
	rig.Must(t, rig.New(t).Cluster.InstallCRD(rig.Context(t), []byte(read(t, example+"/config/crd.yaml"))))
	for _, release := range releases {
		t.Run(release.name, func(t *testing.T) {
			t.Parallel()
			program := adopt(t, release).build()
			for _, mode := range modes {
				t.Run(mode.name, func(t *testing.T) {
					t.Parallel()
					runOperator(t, program, mode)
				})
			}
		})
	}
}

// adopt returns a project on a release that has imported reconq, and checks the versions that Go chose for it.
func adopt(t *testing.T, release release) *project {
	p := newProject(t, release.requires)
	p.addOperator()

	// A package is compiled anew if anything that it imports differs. So the project takes our
	// versions of the other libraries, and Go is left to choose those of Kubernetes.
	compiled := p.requirementsOf(release.compiledBy)
	others := maps.Clone(compiled)
	maps.DeleteFunc(others, func(module, _ string) bool { return isKubernetes(module) || module == reconqModule })
	p.require(others)

	after := p.linked()
	before := newProject(t, release.requires).chosen(after)
	for module, version := range release.requires {
		if before[module] != version {
			t.Fatalf("without reconq, Go chooses %s %q, want %s", module, before[module], version)
		}
	}
	for module, version := range after {
		if was, ok := before[module]; ok && isKubernetes(module) && version != was {
			t.Errorf("importing reconq moves a project's %s from %s to %s; see the versions in docs/internals/developing.md", module, was, version)
		} else if version != compiled[module] {
			t.Errorf("the project has %s %s and %s has %q, so it would be compiled twice; change releases to match",
				module, version, release.compiledBy, compiled[module])
		}
	}
	if t.Failed() {
		t.FailNow()
	}
	return p
}
