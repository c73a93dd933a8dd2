// Package cli is the reconq command: it turns arguments into calls to a broker,
// and the answers into text for people or JSON and YAML for programs.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/client/internal/kube"
	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

// app is what the commands share: the global flags, the streams and the connection.
type app struct {
	server  string
	output  format
	timeout time.Duration
	creds   credentials
	choice  kube.Choice
	// plugin is true if the program runs as "kubectl reconq", and so goes through the kubeconfig.
	plugin bool
	// completing is true while a shell waits for completions.
	completing bool

	stdin          io.Reader
	stdout, stderr io.Writer
	log            *slog.Logger
	progress       progress

	brokers  *kube.Brokers // nil unless the connection goes through the kubeconfig
	client   *client.Client
	operator reconqv1.OperatorServiceClient
}

// Run runs one reconq command and returns its exit status. The first argument is the
// program's path, whose name says whether it is kubectl's plugin.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: stdout, stderr: stderr, log: newLogger(stderr), progress: newProgress(stderr), output: formatTable}
	switch strings.TrimSuffix(filepath.Base(args[0]), ".exe") {
	case "kubectl-reconq":
		a.plugin, args = true, args[1:]
	case "kubectl_complete-reconq": // kubectl runs this to complete a plugin's arguments.
		a.plugin, args = true, append([]string{cobra.ShellCompRequestCmd}, args[1:]...)
	default:
		args = args[1:]
	}
	root := a.rootCommand()
	root.SetArgs(args)
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(stderr, a.name()+":", printable(err.Error()))
		return 1
	}
	return 0
}

// name is what the user types to run the program.
func (a *app) name() string {
	if a.plugin {
		return "kubectl reconq"
	}
	return "reconq"
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:                        strings.ReplaceAll(a.name(), " ", "-"),
		Annotations:                map[string]string{cobra.CommandDisplayNameAnnotation: a.name()},
		Short:                      "Inspect and steer a broker's queues, or run a program as a worker",
		Version:                    clientVersion(),
		SilenceErrors:              true,
		SilenceUsage:               true,
		SuggestionsMinimumDistance: 2,
		Args:                       unknownCommand,
		RunE:                       func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see '%s --help'", err, cmd.CommandPath())
	})

	flags := root.PersistentFlags()
	flags.VarP(&a.output, "output", "o", "table, json or yaml")
	flags.DurationVar(&a.timeout, "timeout", 10*time.Second, "how long to wait for each answer of the broker")
	if a.plugin {
		a.addClusterFlags(flags)
	} else {
		flags.StringVar(&a.server, "server", "127.0.0.1:7420", "broker `addresses`, separated by commas")
		a.creds.addFlags(flags)
	}
	documentVariables(flags)
	completeFlags(root, flags)

	for _, cmd := range []*cobra.Command{
		a.queuesCommand(), a.describeCommand(), a.keysCommand(), a.failuresCommand(), a.explainCommand(),
		a.historyCommand(), a.topCommand(), a.workersCommand(), a.groupsCommand(), a.tailCommand(),
		a.enqueueCommand(), a.pauseCommand(), a.resumeCommand(), a.retryCommand(), a.dropCommand(),
		a.cancelCommand(), a.holdCommand(), a.releaseCommand(), a.resyncCommand(), a.purgeCommand(), a.workCommand(),
	} {
		cmd.RunE = a.connected(cmd.RunE)
		root.AddCommand(cmd)
	}
	root.AddCommand(a.versionCommand())   // It has something to say even if it cannot connect.
	root.AddCommand(a.dashboardCommand()) // It goes through the kubeconfig under either name.
	for _, cmd := range root.Commands() {
		cmd.Example = strings.ReplaceAll(cmd.Example, "  reconq ", "  "+a.name()+" ")
		cmd.ValidArgsFunction = a.completeArguments
		documentVariables(cmd.Flags())
		completeFlags(cmd, cmd.Flags())
	}
	return root
}

type runFunc = func(*cobra.Command, []string) error

// connected wraps run so that it first applies the flags' environment variables and creates a client. No
// broker is dialled before the first call.
func (a *app) connected(run runFunc) runFunc {
	if a.plugin {
		return a.connectedBy(a.clusterClient, run)
	}
	return a.connectedBy(a.directClient, run)
}

func (a *app) directClient(context.Context) (*client.Client, error) {
	c, err := client.New(a.server, append(a.creds.options(), client.WithLogger(a.log))...)
	if err != nil {
		return nil, fmt.Errorf("cannot connect to --server: %w", err)
	}
	return c, nil
}

func (a *app) connectedBy(newClient func(context.Context) (*client.Client, error), run runFunc) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		if err := applyVariables(cmd.Flags()); err != nil {
			return err
		}
		if a.timeout <= 0 {
			return errors.New("--timeout must be above zero, such as 10s")
		}
		if a.completing {
			a.timeout = min(a.timeout, completionTimeout)
		}
		c, err := newClient(cmd.Context())
		if err != nil {
			return err
		}
		defer c.Close()
		a.client, a.operator = c, c.Operator()
		return run(cmd, args)
	}
}

func unknownCommand(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
		return fmt.Errorf("unknown command %q; did you mean %s?", args[0], strings.Join(near, " or "))
	}
	return fmt.Errorf("unknown command %q; see '%s --help'", args[0], cmd.Root().DisplayName())
}

const unlimited = -1

// arguments accepts least to most arguments, of which the first names a queue.
func arguments(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return usageError(cmd, "missing arguments")
		case most != unlimited && len(args) > most:
			return usageError(cmd, fmt.Sprintf("unexpected argument %q", args[most]))
		case len(args) > 0 && (args[0] == "" || printable(args[0]) != args[0]):
			return fmt.Errorf("%q is not a queue's name; '%s queues' lists them", args[0], cmd.Root().DisplayName())
		}
		return nil
	}
}

func usageError(cmd *cobra.Command, problem string) error {
	return fmt.Errorf("%s; usage: %s %s", problem, cmd.Root().DisplayName(), cmd.Use)
}
