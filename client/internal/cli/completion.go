package cli

import (
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

// completionTimeout is short, since the shell is frozen meanwhile.
const completionTimeout = 2 * time.Second

var flagValues = map[string][]string{
	"output": {string(formatTable), string(formatJSON), string(formatYAML)},
	"state":  {"ready", "leased", "waiting", "parked"},
}

// completeFlags offers each flag's values, and files only to the flags that take one.
func completeFlags(cmd *cobra.Command, flags *pflag.FlagSet) {
	flags.VisitAll(func(f *pflag.Flag) {
		if takes, _ := pflag.UnquoteUsage(f); takes != "file" {
			// It fails only for a flag that is unknown, or has been given to it before.
			_ = cmd.RegisterFlagCompletionFunc(f.Name, cobra.FixedCompletions(flagValues[f.Name], cobra.ShellCompDirectiveNoFileComp))
		}
	})
}

// completeArguments offers the names of queues and groups where a command takes one, and the
// busiest keys to history. With no broker it offers nothing, and leaves the error to the command itself.
func (a *app) completeArguments(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
	wantsGroup := len(args) == 1 && strings.Contains(cmd.Use, "QUEUE GROUP")
	wantsBusyKey := len(args) == 1 && cmd.Name() == "history"
	switch {
	case len(args) > 0 && strings.Contains(cmd.Use, "COMMAND"):
		return nil, cobra.ShellCompDirectiveDefault
	case len(args) > 0 && !wantsGroup && !wantsBusyKey || !strings.Contains(cmd.Use, "QUEUE"):
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	var names []string
	a.completing = true
	_ = a.connected(func(*cobra.Command, []string) error {
		switch {
		case wantsGroup:
			resp, err := call(cmd.Context(), a, a.operator.ListGroups, &reconqv1.ListGroupsRequest{Queue: args[0]})
			names = plainNames(resp.GetGroups(), (*reconqv1.Group).GetName, typed)
			return err
		case wantsBusyKey:
			resp, err := call(cmd.Context(), a, a.operator.ListBusyKeys, &reconqv1.ListBusyKeysRequest{Queue: args[0], Limit: maxBusyKeys})
			names = plainNames(resp.GetKeys(), (*reconqv1.KeyActivity).GetKey, typed)
			return err
		}
		resp, err := call(cmd.Context(), a, a.operator.ListQueues, &reconqv1.ListQueuesRequest{})
		names = plainNames(resp.GetQueues(), (*reconqv1.Queue).GetName, typed)
		return err
	})(cmd, args)
	return names, cobra.ShellCompDirectiveNoFileComp
}

// plainNames returns the names that start with prefix. It leaves out names with special characters, which
// a shell would print unescaped and might expand.
func plainNames[T any](items []T, nameOf func(T) string, prefix string) (names []string) {
	for _, item := range items {
		if name := nameOf(item); strings.HasPrefix(name, prefix) && plainWord.MatchString(name) {
			names = append(names, name)
		}
	}
	return names
}
