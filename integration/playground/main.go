// Command playground opens a shell in which kubectl, reconqd, reconq and the example operator use a
// throwaway cluster and Redis. docs/tutorial.md is written for it. Leaving the shell removes everything.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/reconq/reconq/integration/internal/testenv"
)

const exampleDir = "client/examples/operator"

// startup takes the place of the user's own ~/.bashrc, which could point KUBECONFIG at a real cluster.
// It unsets BASH_ENV so that scripts started from the shell do not get the trap too.
const startup = `PS1='playground$ '
unset BASH_ENV
trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT
`

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "playground:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	if err := testenv.ForgetUserSettings(); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "reconq-playground-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()

	fmt.Println("Building the programs, and starting a kube-apiserver and Redis.")
	if err := furnish(ctx, dir); err != nil {
		return err
	}
	cluster, err := testenv.StartCluster(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	redis, err := testenv.StartRedis(ctx)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, redis.Stop()) }()

	grpcAddr, grpcErr := testenv.FreeAddr()
	httpAddr, httpErr := testenv.FreeAddr()
	if err := errors.Join(grpcErr, httpErr); err != nil {
		return err
	}
	fmt.Println("The playground is ready. Type exit to remove it.")
	return runShell(ctx, dir,
		"KUBECONFIG="+cluster.KubeconfigPath, "KUBECACHEDIR="+filepath.Join(dir, ".cache"), "RECONQ_REDIS="+redis.URL,
		"RECONQ_LISTEN="+grpcAddr, "RECONQ_SERVER="+grpcAddr, "RECONQ_HTTP="+httpAddr)
}

// furnish links the programs and the operator's CRD into the shell's folder.
func furnish(ctx context.Context, dir string) error {
	root, rootErr := testenv.Root()
	kubectl, kubectlErr := testenv.FindTool("kubectl")
	if err := errors.Join(rootErr, kubectlErr, os.Mkdir(filepath.Join(dir, "bin"), 0o700)); err != nil {
		return err
	}
	links := map[string]string{"bin/kubectl": kubectl, "crd.yaml": filepath.Join(root, exampleDir, "config/crd.yaml")}
	for _, source := range []string{"server/cmd/reconqd", "client/cmd/reconq", exampleDir} {
		program, err := testenv.Build(ctx, source)
		if err != nil {
			return err
		}
		links["bin/"+filepath.Base(source)] = program
	}
	for name, target := range links {
		if err := os.Symlink(target, filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(dir, ".startup"), []byte(startup), 0o600)
}

func runShell(ctx context.Context, dir string, variables ...string) error {
	// An interactive bash reads --rcfile, and one that is given a script reads BASH_ENV.
	startupFile := filepath.Join(dir, ".startup")
	shell := exec.CommandContext(ctx, "bash", "--rcfile", startupFile)
	shell.Cancel = func() error { return shell.Process.Signal(syscall.SIGHUP) }
	shell.Dir, shell.Stdin, shell.Stdout, shell.Stderr = dir, os.Stdin, os.Stdout, os.Stderr
	shell.Env = slices.Concat(os.Environ(), variables, []string{
		"BASH_ENV=" + startupFile, "HISTFILE=" + filepath.Join(dir, ".history"),
		"PATH=" + filepath.Join(dir, "bin") + string(filepath.ListSeparator) + os.Getenv("PATH"),
	})
	// The shell's exit status is only that of the user's last command.
	if err := shell.Run(); shell.ProcessState == nil {
		return err
	}
	return nil
}
