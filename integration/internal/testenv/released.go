package testenv

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// releasedCommit is the first release, whose brokers know only format 1.
const releasedCommit = "c1d6cb1"

// ReleasedReconqd returns the path of the first release's broker, which it builds from the
// repository's history unless bin/ has it. The build takes the versions of its dependencies from
// today's integration module, so that it shares their compiled packages with the tests.
func ReleasedReconqd(ctx context.Context) (string, error) {
	root, err := Root()
	if err != nil {
		return "", err
	}
	bin, build := buildCommand(root)
	program := filepath.Join(bin, "reconqd-"+releasedCommit)
	lock, err := lockFolder(bin)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if _, err := os.Stat(program); err == nil {
		return program, nil
	}
	source, err := os.MkdirTemp("", "reconq-released-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(source)
	for _, step := range [][]string{
		{"git", "-C", root, "archive", "--output", filepath.Join(source, "source.tar"), releasedCommit},
		{"tar", "-xf", "source.tar"},
		{"cp", filepath.Join(root, "integration", "go.mod"), filepath.Join(root, "integration", "go.sum"), "integration"},
		append(append([]string{"go", "-C", "integration"}, build...), "-mod=mod", "-o", program, "github.com/reconq/reconq/server/cmd/reconqd"),
	} {
		cmd := exec.CommandContext(ctx, step[0], step[1:]...)
		cmd.Dir = source
		if out, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("build the broker of commit %s, which a shallow clone may lack: %s: %w\n%s", releasedCommit, step[0], err, out)
		}
	}
	return program, nil
}
