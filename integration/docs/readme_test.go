package docs

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reconq/reconq/integration/internal/testenv"
)

const (
	firstRun = "Without Redis or a cluster"
	// A block's shell stays for as long as the jobs that it started, and takes them with it.
	beforeBlock = `cd "$0"; trap 'kill $(jobs -p) 2>/dev/null || true; wait' EXIT; trap 'exit 0' TERM` + "\n"
	afterBlock  = "\necho end of block\n" + `for job in $(jobs -p); do wait "$job"; done`
)

func TestFirstRun(t *testing.T) {
	t.Parallel()
	if err := follow(t, read(t, "README.md")); err != nil {
		t.Error(err)
	}
}

func TestFirstRunFailsOnABrokenPage(t *testing.T) {
	t.Parallel()
	readme := read(t, "README.md")
	for _, c := range []struct{ from, to, mistake string }{
		{"metadata: {name: jobs}", "metdata: {name: jobs}", "metdata"},
		{"enqueue jobs first", "enqueue jbos first", "jbos"},
		{firstRun, "Another heading", "no shell block"},
	} {
		if err := follow(t, strings.ReplaceAll(readme, c.from, c.to)); err == nil || !strings.Contains(err.Error(), c.mistake) {
			t.Errorf("with %q in place of %q, got %v", c.to, c.from, err)
		}
	}
}

// follow runs the shell blocks of the README's first run in an empty folder, on free ports.
func follow(t *testing.T, readme string) error {
	dir := t.TempDir()
	must(t, os.Mkdir(filepath.Join(dir, "bin"), 0o700))
	for name, program := range programs(t) {
		must(t, os.Symlink(program, filepath.Join(dir, "bin", name)))
	}
	server, err := testenv.FreeAddr()
	must(t, err)
	env := cleanEnv(t, "RECONQ_LISTEN="+server, "RECONQ_SERVER="+server, "RECONQ_HTTP=127.0.0.1:0")
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()

	var shells []*testenv.Process
	for _, p := range parse("README.md", readme).pieces {
		if p.section != firstRun || p.kind != "sh" {
			continue
		}
		// bin/ is filled already. To build without this test's flags would compile Kubernetes again.
		script := beforeBlock + strings.Replace(p.text, "make build\n", "", 1) + afterBlock
		shell, err := testenv.StartProcess(testenv.Command{
			Path: "env", Args: slices.Concat([]string{"-i"}, env, []string{"bash", "-ec", script, dir}),
		})
		must(t, err)
		// A shell that has failed is reported by the waits below.
		defer func() { _ = shell.Stop(context.WithoutCancel(ctx)) }()
		shells = append(shells, shell)
		if err := errors.Join(says(ctx, shell, `^end of block$`), says(ctx, shells[0], `msg=serving`)); err != nil {
			return err
		}
	}
	if len(shells) == 0 {
		return errors.New("there is no shell block under the heading " + firstRun)
	}
	return errors.Join(says(ctx, shells[0], `^running first$`), says(ctx, shells[len(shells)-1], `waiting \(delay\)`))
}

func says(ctx context.Context, shell *testenv.Process, line string) error {
	_, err := shell.WaitForLog(ctx, regexp.MustCompile(line))
	return err
}
