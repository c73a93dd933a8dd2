// Command bench measures the real reconqd, with default settings and metrics on,
// beside its peers in the same run. It prints a table of medians, and can write every
// sample as JSON. docs/performance.md describes the method.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

// measure is one experiment.
type measure struct {
	name string
	// setup starts what the trials share, and returns the trial.
	setup func(context.Context, *lab) (trial, error)
	// rows puts the medians of the trials' figures into words.
	rows func(medians figures) []row
	// worst names the figures that count by their highest, since no trial may miss.
	worst []string
}

// trial measures reconq and its peers once, one after the other, so that a slow
// moment of the machine tends to hit both.
type trial func(context.Context) (figures, error)

// figures are measurements by name.
type figures map[string]float64

var measures = []measure{throughput, keyMemory, latency, freshKey, groups, history, failover, scaleOut, millionKeys, brokerMemory, idleStreams, stateless, baseline}

// roles are the other programs that this one can be, so that peers and workers run in
// processes of their own.
var roles = map[string]func(ctx context.Context, args []string) error{
	"worker":         runWorker,
	"controller":     runController,
	"pod-controller": runPodController,
}

func main() {
	log.SetFlags(log.Ltime)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	if len(os.Args) > 1 && roles[os.Args[1]] != nil {
		err = roles[os.Args[1]](ctx, os.Args[2:])
	} else {
		err = run(ctx, os.Args[1:])
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, args []string) error {
	var names []string
	for _, m := range measures {
		names = append(names, m.name)
	}
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	only := flags.String("only", "", "the measures to run, separated by commas, of: "+strings.Join(names, ", "))
	runs := flags.Int("runs", 5, "how many trials each median is of")
	scale := flags.Float64("scale", 1, "multiplies the numbers of keys and objects; below 1 it only tries the benchmark out")
	earlier := flags.String("baseline", "", "the path of the reconqd that the measure \"baseline\" compares with (default: the first release, built from git)")
	jsonPath := flags.String("json", "", "a file to write the rows and all samples to")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if *runs < 1 || *scale <= 0 {
		return fmt.Errorf("--runs is %d and --scale is %v; both must be above zero", *runs, *scale)
	}
	if *earlier != "" {
		if _, err := exec.LookPath(*earlier); err != nil {
			return fmt.Errorf("--baseline: %w", err)
		}
	}
	chosen := names
	if *only != "" {
		chosen = strings.Split(*only, ",")
	}
	for _, name := range chosen {
		if !slices.Contains(names, name) {
			return fmt.Errorf("there is no measure %q; choose from %s", name, strings.Join(names, ", "))
		}
	}

	out := newReport(*runs, *scale)
	for _, m := range measures {
		if !slices.Contains(chosen, m.name) {
			continue
		}
		samples, err := sample(ctx, m, *runs, settings{scale: *scale, baseline: *earlier})
		if err != nil {
			return fmt.Errorf("%s: %w", m.name, err)
		}
		out.add(m, samples)
		// What is done is kept, should a later measure fail.
		if err := out.save(*jsonPath); err != nil {
			return err
		}
	}
	return out.print(os.Stdout)
}

func sample(ctx context.Context, m measure, runs int, s settings) ([]figures, error) {
	l, err := newLab(s)
	if err != nil {
		return nil, err
	}
	defer l.close()
	try, err := m.setup(ctx, l)
	if err != nil {
		return nil, err
	}
	var samples []figures
	for i := range runs {
		got, err := undisturbed(ctx, try)
		if err != nil {
			return nil, err
		}
		log.Printf("%s %d/%d: %v", m.name, i+1, runs, got)
		samples = append(samples, got)
	}
	return samples, nil
}
