// Testcluster runs a throwaway kube-apiserver and etcd until its standard input
// closes. Tests in the root module use it through package clustertest.
//
// Once the cluster is ready it prints "ok" and the path of an admin kubeconfig.
// It then takes one command a line:
//
//	compact  discard etcd's history up to now
//	restart  restart the API server, which empties its watch cache
//
// and answers each, when it is done, with "ok" or with "error" and the reason.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/reconq/reconq/integration/internal/testenv"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "testcluster:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	// Answering a parent that is gone must not end the program before it has cleaned up.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	cluster, err := testenv.StartCluster(ctx)
	if err != nil {
		answer(err)
		return err
	}
	defer func() { err = errors.Join(err, cluster.Stop()) }()
	fmt.Println("ok", cluster.KubeconfigPath)

	// A read of standard input cannot be interrupted, so this ends with the process.
	commands := make(chan string)
	go func() {
		defer close(commands)
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			commands <- strings.TrimSpace(lines.Text())
		}
	}()

	for {
		select {
		case <-ctx.Done():
			return nil
		case command, open := <-commands:
			if !open {
				return nil
			}
			answer(execute(ctx, cluster, command))
		}
	}
}

func execute(ctx context.Context, cluster *testenv.Cluster, command string) error {
	switch command {
	case "compact":
		return cluster.Compact(ctx)
	case "restart":
		return cluster.Restart(ctx)
	default:
		return fmt.Errorf("unknown command %q: use compact or restart", command)
	}
}

func answer(err error) {
	if err != nil {
		fmt.Println("error", strings.ReplaceAll(err.Error(), "\n", " | "))
		return
	}
	fmt.Println("ok")
}
