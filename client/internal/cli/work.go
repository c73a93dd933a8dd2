package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/reconq/reconq/client"
)

// exitTerminal is EX_DATAERR of sysexits.h: the input is wrong, so no retry helps.
const exitTerminal = 65

const workHelp = `Run a command once for each key, with no shell, until a signal stops the worker.

The command gets RECONQ_QUEUE, RECONQ_KEY, RECONQ_NAMESPACE, RECONQ_NAME,
RECONQ_GROUP, RECONQ_ATTEMPT and RECONQ_LEASE_TOKEN, and the key's latest event
in RECONQ_CAUSE_WATCH, RECONQ_CAUSE_EVENT and RECONQ_CAUSE_OBJECT. It also gets
RECONQ_SERVER, or under kubectl the variables of --kubeconfig, --context and
--install.

With --stdin object, its standard input is the key's object as JSON, or empty if
the object is gone. The queue needs spec.for and spec.shareObjects.

Exit status 0 is a success, 65 parks the key, and any other retries it with
backoff. The end of standard error is kept as the key's last error.

The command can write one line to the file that RECONQ_RESULT_FILE names:

  requeue-after 5m   if it succeeds, run the key again after this long
  retry-after 30s    fail, and retry the key after this long
  hold-group 30s     fail, and start no key of its group for this long

A command that has to stop gets TERM, and KILL after --kill-after. One that
outlives a lost lease or the queue's runTimeout can overlap with the next run.`

func (a *app) workCommand() *cobra.Command {
	var concurrency int
	var grace, killAfter time.Duration
	var application, stdin string
	cmd := &cobra.Command{
		Use:     "work QUEUE [flags] -- COMMAND [ARG...]",
		Short:   "Run a command once for each key",
		Long:    workHelp,
		Example: `  reconq work websites --concurrency 4 -- sh -c 'echo "$RECONQ_KEY"'`,
		Args: cobra.MatchAll(arguments(2, unlimited), func(cmd *cobra.Command, _ []string) error {
			if cmd.ArgsLenAtDash() != 1 {
				return usageError(cmd, "put -- between the queue and the command")
			}
			return nil
		}),
		RunE: func(cmd *cobra.Command, args []string) error {
			if concurrency < 1 || concurrency > 10_000 {
				return errors.New("--concurrency must be 1 to 10,000")
			}
			if grace < 0 {
				return errors.New("--grace-period must not be negative")
			}
			if killAfter < 0 {
				return errors.New("--kill-after must not be negative")
			}
			var input inputReader
			switch stdin {
			case "none":
				input = func(context.Context, client.Delivery) ([]byte, error) { return nil, nil }
			case "object":
				input = a.readObject
			default:
				return fmt.Errorf("--stdin must be none or object, not %q", stdin)
			}
			p, err := newProgram(args[1:], killAfter, a.stdout, a.stderr)
			if err != nil {
				return err
			}
			return a.work(cmd.Context(), args[0], p, input, grace, client.Concurrency(concurrency), client.Application(application))
		},
	}
	cmd.Flags().IntVar(&concurrency, "concurrency", 1, "how many commands run at once")
	cmd.Flags().DurationVar(&grace, "grace-period", 25*time.Second, "how long commands have to exit after a signal")
	// The default is short because the key may soon be running elsewhere.
	cmd.Flags().DurationVar(&killAfter, "kill-after", time.Second, "how long a command that has to stop has between TERM and KILL")
	cmd.Flags().StringVar(&application, "application", "", "the program's name; it gets no keys while another application has the queue")
	cmd.Flags().StringVar(&stdin, "stdin", "none", "the command's standard input: none, or object for the key's object as JSON")
	return cmd
}

// inputReader returns the standard input of a run.
type inputReader func(context.Context, client.Delivery) ([]byte, error)

// work runs the worker. It times the grace period itself, and only then stops Client.Work. Client.Work
// releases a key without counting a failure only after it has cancelled the handler, so with
// client.ShutdownGrace every shutdown would take the whole grace period.
func (a *app) work(ctx context.Context, queue string, p *program, input inputReader, grace time.Duration, opts ...client.WorkOption) error {
	signals := make(chan os.Signal, 8)
	for _, sig := range slices.Concat(stopSignals, otherSignals) {
		if !signal.Ignored(sig) || sig == os.Interrupt { // nohup stays in force
			signal.Notify(signals, sig)
		}
	}
	defer signal.Stop(signals)

	ctx, stop := context.WithCancelCause(ctx)
	stopped := make(chan struct{})
	var background sync.WaitGroup
	defer background.Wait()
	defer close(stopped)
	defer stop(nil)
	background.Go(func() {
		a.relaySignals(ctx, signals, p, grace)
		stop(nil)
		killOnSignal(signals, p, stopped)
	})
	background.Go(func() {
		// A trial read finds a wrong setup even while the queue is empty.
		if _, err := input(ctx, client.Delivery{Queue: queue, Key: "reconq-trial"}); errors.Is(err, errNoObjects) {
			stop(err)
		}
	})
	err := a.client.Work(ctx, queue, a.handler(p, input, stop), append(opts, client.ShutdownGrace(0))...)
	if cause := context.Cause(ctx); errors.Is(cause, errNoObjects) {
		return cause
	}
	return a.advise(err)
}

// relaySignals passes signals on to the commands. It returns when the worker
// should stop: after a stop signal, once the commands have ended, the grace
// period is over, or another stop signal has come.
func (a *app) relaySignals(ctx context.Context, signals <-chan os.Signal, p *program, grace time.Duration) {
	var idle <-chan struct{}
	var graceOver <-chan time.Time
	for {
		select {
		case sig := <-signals:
			switch {
			case !slices.Contains(stopSignals, sig):
				p.signal(sig)
			case idle == nil:
				idle, graceOver = p.stop(), time.After(grace)
				p.signal(sig)
				a.log.Info("Stopping; signal again to end the grace period", "signal", sig.String())
			default:
				return
			}
		case <-idle:
			return
		case <-graceOver:
			return
		case <-ctx.Done():
			return
		}
	}
}

// killOnSignal lets a further stop signal cut --kill-after short, until the worker has stopped.
func killOnSignal(signals <-chan os.Signal, p *program, stopped <-chan struct{}) {
	for {
		select {
		case sig := <-signals:
			if slices.Contains(stopSignals, sig) {
				sig = os.Kill
			}
			p.signal(sig)
		case <-stopped:
			return
		}
	}
}

func (a *app) handler(p *program, input inputReader, stopWorker context.CancelCauseFunc) client.Handler {
	results := &resultFiles{log: a.log}
	return func(ctx context.Context, d client.Delivery) (client.Result, error) {
		var result client.Result
		stdin, err := input(ctx, d)
		if err == nil {
			result, err = results.during(func(file string) error {
				return p.run(ctx, append(runVariables(d, file), a.brokerVariables()...), stdin)
			})
		}
		if err == nil {
			return result, nil
		}
		hopeless := errors.Is(err, errNoObjects)
		if hopeless {
			stopWorker(err)
		}
		if hopeless || p.stopped() {
			<-ctx.Done() // An error releases the key, without counting a failure, only after ctx has ended.
			return client.Result{}, err
		}
		if errors.Is(err, client.ErrSuperseded) {
			a.log.Info("A newer event superseded the run", "queue", d.Queue, "key", d.Key)
			return client.Result{}, err
		}
		a.log.Warn("The run failed", "queue", d.Queue, "key", d.Key, "attempt", d.Attempt, "error", brief(err.Error()))
		if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == exitTerminal {
			err = client.Terminal(err)
		}
		return client.Result{}, err
	}
}

func runVariables(d client.Delivery, resultFile string) []string {
	return []string{
		"RECONQ_QUEUE=" + d.Queue,
		"RECONQ_KEY=" + d.Key,
		"RECONQ_NAMESPACE=" + d.Namespace(),
		"RECONQ_NAME=" + d.Name(),
		"RECONQ_GROUP=" + d.Group,
		"RECONQ_CAUSE_WATCH=" + d.Cause.Watch,
		"RECONQ_CAUSE_EVENT=" + d.Cause.Event,
		"RECONQ_CAUSE_OBJECT=" + d.Cause.Object,
		"RECONQ_RESULT_FILE=" + resultFile,
		"RECONQ_ATTEMPT=" + strconv.Itoa(d.Attempt),
		"RECONQ_LEASE_TOKEN=" + strconv.FormatUint(d.Token, 10),
	}
}

func newLogger(w io.Writer) *slog.Logger {
	return slog.New(slog.NewTextHandler(printableLines{w}, nil))
}

// printableLines escapes unprintable characters in log output. Each write must be one line, as slog's are.
type printableLines struct{ w io.Writer }

func (p printableLines) Write(line []byte) (int, error) {
	return len(line), say(p.w, "%s", strings.TrimSuffix(string(line), "\n"))
}
