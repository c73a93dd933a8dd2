// Command website is a worker that publishes each Website as a ConfigMap.
//
// It has no informer, work queue or leader election: run as many as you like.
// From this folder, with a cluster to try it on:
//
//	kubectl apply -f crd.yaml
//	reconqd --config queue.yaml --kubeconfig ~/.kube/config &
//	go run .
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/reconq/reconq/client"
)

func main() {
	server := flag.String("server", "127.0.0.1:7420", "broker addresses, separated by commas")
	kubeconfig := flag.String("kubeconfig", "", "kubeconfig file (default: as kubectl, or the Pod's account)")
	name := flag.String("name", "", "name that operators see (default: host and process ID)")
	flag.Parse()

	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, nil)))
	if err := run(*server, *kubeconfig, *name); err != nil {
		slog.Error("stopped", "error", err)
		os.Exit(1)
	}
}

func run(server, kubeconfig, name string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	cluster, err := connect(kubeconfig)
	if err != nil {
		return fmt.Errorf("connect to the cluster: %w", err)
	}
	c, err := client.New(server)
	if err != nil {
		return err
	}
	defer c.Close()

	return c.Work(ctx, "websites", func(ctx context.Context, d client.Delivery) (client.Result, error) {
		log := slog.With("key", d.Key, "attempt", d.Attempt, "events", d.Events)
		if err := reconcile(ctx, cluster, d.Namespace(), d.Name()); err != nil {
			log.Warn("failed", "error", err)
			return client.Result{}, err
		}
		log.Info("reconciled")
		return client.Result{}, nil
	}, client.Concurrency(4), client.WorkerName(name))
}

func connect(kubeconfig string) (dynamic.Interface, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	config.QPS = -1 // Limits belong in the queue's manifest, where they hold for all workers.
	return dynamic.NewForConfig(config)
}
