// Command interfaces fails when a flag, metric, chart value, manifest field, JSON field of
// the CLI or HTTP route of the last release is gone or has changed. With --record it makes
// the tree's interfaces the baseline. Run it in integration/.
//
// It describes a tree as lines of the form "subject: value". Each line is one promise, so
// an addition only adds lines. It imports nothing from the tree that it describes, which
// may therefore be that of an older commit.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	"github.com/reconq/reconq/integration/internal/testenv"
)

// runTimeout bounds all that follows the build. It allows for a heavily loaded machine.
const runTimeout = 15 * time.Minute

func main() {
	record := flag.Bool("record", false, "replace the baseline, and empty the list of exceptions")
	tree := flag.String("tree", "", "`folder` of the source tree to describe (default: this one)")
	flag.Parse()
	if err := run(*tree, *record); err != nil {
		fmt.Fprintln(os.Stderr, "interfaces:", err)
		os.Exit(1)
	}
}

func run(tree string, record bool) error {
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q; name another tree with --tree", flag.Arg(0))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := testenv.ForgetUserSettings(); err != nil {
		return err
	}
	root, err := testenv.Root()
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "reconq-interfaces-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)

	var built programs
	if tree == "" {
		tree = root
		built, err = buildThisTree(ctx)
	} else {
		built, err = buildOtherTree(ctx, tree, scratch)
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, runTimeout)
	defer cancel()
	current, err := describe(ctx, tree, built, scratch)
	if err != nil {
		return err
	}
	baseline := filepath.Join(root, "integration", "released", "promised")
	if record {
		return writeBaseline(baseline, current)
	}
	return checkBaseline(baseline, current)
}

// describe returns the tree's interfaces, each under the name of its file in the baseline.
func describe(ctx context.Context, tree string, built programs, scratch string) (map[string]description, error) {
	flags, metrics, chart, manifest, output, routes := description{}, description{}, description{}, description{}, description{}, description{}
	err := errors.Join(
		describeFlags(ctx, flags, built.reconq),
		describeFlags(ctx, flags, built.reconqd),
		describeDeclaredMetrics(metrics, tree),
		describeChart(chart, tree),
		describeManifest(manifest, tree),
	)
	if err != nil {
		return nil, err
	}
	b, err := startBroker(ctx, built, scratch)
	if err != nil {
		return nil, err
	}
	defer b.stop()
	if err := describeOutput(ctx, output, b); err != nil {
		return nil, err
	}
	// The scrape comes last, because some series appear only after a call or a run.
	if err := errors.Join(describeServedMetrics(ctx, metrics, b), describeRoutes(ctx, routes, b)); err != nil {
		return nil, err
	}
	return map[string]description{
		"flags.txt": flags, "metrics.txt": metrics, "chart-values.txt": chart,
		"manifest-fields.txt": manifest, "cli-json.txt": output, "http-routes.txt": routes,
	}, nil
}
