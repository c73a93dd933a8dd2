package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/reconq/reconq/integration/internal/testenv"
)

// programs holds the paths of a tree's two commands.
type programs struct{ reconq, reconqd string }

// buildThisTree shares its programs with the tests, which saves linking them twice.
func buildThisTree(ctx context.Context) (p programs, err error) {
	if p.reconq, err = testenv.Reconq(ctx); err != nil {
		return p, err
	}
	p.reconqd, err = testenv.Reconqd(ctx)
	return p, err
}

func buildOtherTree(ctx context.Context, tree, out string) (programs, error) {
	cmd := exec.CommandContext(ctx, "go", "build", "-o", out+"/", "./client/cmd/reconq", "./server/cmd/reconqd")
	cmd.Dir = tree
	if text, err := cmd.CombinedOutput(); err != nil {
		return programs{}, fmt.Errorf("build %s: %w\n%s", tree, err, text)
	}
	return programs{reconq: filepath.Join(out, "reconq"), reconqd: filepath.Join(out, "reconqd")}, nil
}

// child is a running program. Its Log holds only standard error.
type child struct {
	*testenv.Process
	stdout *testenv.Log
}

// start runs a program, and keeps its standard output apart from its log.
func start(program string, args ...string) (child, error) {
	stdout := &testenv.Log{}
	process, err := testenv.StartProcess(testenv.Command{
		Path: program, Args: args,
		// The race detector would otherwise wait for a second at each exit.
		Env:    []string{"GORACE=atexit_sleep_ms=0"},
		Adjust: func(cmd *exec.Cmd) { cmd.Stdout = stdout },
	})
	return child{process, stdout}, err
}

// outputOf runs a program to its end, and returns its standard output.
func outputOf(ctx context.Context, program string, args ...string) (string, error) {
	c, err := start(program, args...)
	if err != nil {
		return "", err
	}
	defer c.Kill()
	if err := c.Wait(ctx); err != nil {
		return "", fmt.Errorf("with the arguments %q, %w", args, err)
	}
	return c.stdout.String(), nil
}
