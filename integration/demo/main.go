// Command demo runs two brokers and three stateless replicas of the example operator against
// a throwaway cluster, and shows what they do. It checks all that it shows, and fails if that
// did not happen. With --keep it then goes on running, until Ctrl-C.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/reconq/reconq/integration/internal/testenv"
)

const (
	// storyTimeout allows for a heavily loaded machine.
	storyTimeout = 2 * time.Minute
	// exitInterrupted is what a shell reports for a command that Ctrl-C ended.
	exitInterrupted = 130
	exitUsage       = 2
)

func main() { os.Exit(run(testenv.StartRedis)) }

// run returns the exit status.
func run(startRedis redisStarter) int {
	flags := flag.NewFlagSet("demo", flag.ExitOnError)
	keep := flags.Bool("keep", false, "go on running after the last scene, with a little traffic, until Ctrl-C")
	_ = flags.Parse(os.Args[1:]) // It exits on a mistake.
	if flags.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "The demo takes no argument, and got %q. Its only flag is --keep.\n", flags.Arg(0))
		return exitUsage
	}

	// Further signals, and a reader that goes away, must not cut the cleanup short.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	signal.Ignore(syscall.SIGPIPE)

	s := stage{interrupt: ctx.Done()}
	err := play(ctx, &s, startRedis)
	told := err == nil
	if told && *keep {
		err = fmt.Errorf("%w\n%s", keepRunning(ctx, &s), s.logs())
	}
	if s.interrupted() {
		err = nil // It only says what was cut short.
	}
	if err := errors.Join(err, s.stop()); err != nil {
		fmt.Fprintln(os.Stderr, "\nThe demo failed:", err)
		return 1
	}
	if !told {
		fmt.Fprintln(os.Stderr, "\nInterrupted. Everything is stopped and removed.")
		return exitInterrupted
	}
	fmt.Printf("\nEverything is stopped and removed. The operator and its manifest are in %s.\n", exampleDir)
	return 0
}

func play(ctx context.Context, s *stage, startRedis redisStarter) error {
	if err := testenv.ForgetUserSettings(); err != nil {
		return err
	}
	if err := s.start(ctx, startRedis); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, storyTimeout)
	defer cancel()
	if err := tell(ctx, s); err != nil {
		return fmt.Errorf("%w\n%s", err, s.logs())
	}
	return nil
}

func heading(text string) { fmt.Printf("\n== %s\n\n", text) }

func say(format string, args ...any) { fmt.Printf(format+"\n", args...) }

// quote prints what a program or the cluster said, set off from the narration.
func quote(text string) {
	for line := range strings.Lines(text) {
		fmt.Println(strings.TrimRight("    "+line, " \n"))
	}
}
