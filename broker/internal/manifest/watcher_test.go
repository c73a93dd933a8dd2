package manifest

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestAWatcherReportsEachSettledChangeOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		file := filepath.Join(dir, "queues.yaml")
		write := func(text string) {
			if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		named := func(name string) string {
			return "apiVersion: reconq.dev/v1\nkind: ReconcileQueue\nmetadata: {name: " + name + "}"
		}
		write(named("first"))
		w, _, err := NewWatcher(dir)
		if err != nil {
			t.Fatal(err)
		}
		reports := make(chan string, 10)
		go w.Run(t.Context(), func(queues []ReconcileQueue, err error) {
			switch {
			case err != nil:
				reports <- "mistake"
			case len(queues) == 0:
				reports <- "none"
			default:
				reports <- queues[0].Name
			}
		})
		time.Sleep(pollInterval / 2)
		step := func(what string, looks int, want ...string) {
			t.Helper()
			time.Sleep(time.Duration(looks) * pollInterval)
			var got []string
			for len(reports) > 0 {
				got = append(got, <-reports)
			}
			if !slices.Equal(got, want) {
				t.Errorf("%s: reported %q, want %q", what, got, want)
			}
		}

		write(named("first"))
		step("the same content", 5)
		write("")
		step("a save in progress", 1)
		write(named("other"))
		step("the end of that save", 5, "other")
		write("kind: [")
		step("a mistake", 5, "mistake")
		write(named("other"))
		step("its undoing", 5, "other")
		if err := os.Remove(file); err != nil {
			t.Fatal(err)
		}
		step("a removed file", 5, "none")
	})
}
