package manifest

import (
	"bytes"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

// An example is a manifest file anywhere under a folder named "examples".
func TestEveryExampleLoads(t *testing.T) {
	repository := os.DirFS("../../..")
	var loaded []string
	err := fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		if !slices.Contains(strings.Split(name, "/"), "examples") || !slices.Contains([]string{".yaml", ".yml", ".json"}, path.Ext(name)) {
			return nil
		}
		data, err := fs.ReadFile(repository, name)
		if err != nil || !bytes.Contains(data, []byte("ReconcileQueue")) {
			return err
		}
		queues, err := Parse(name, data)
		if err != nil || len(queues) == 0 {
			t.Errorf("%s gives %d queues and the error %v", name, len(queues), err)
		}
		for _, q := range queues {
			loaded = append(loaded, q.Name)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"jobs", "deployments", "budgets", "databases"} {
		if !slices.Contains(loaded, name) {
			t.Errorf("the queue %q is not among those of the examples: %q", name, loaded)
		}
	}
}
