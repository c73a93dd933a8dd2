package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/proto"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

const retryHelp = `Make waiting and parked keys due now. They keep their failure counts, and the
queue's minInterval and limits still apply, as does a hold on their group.

Name the keys, or give at least one filter as a flag. A filter's variable narrows
what the flags choose, and chooses nothing by itself.

` + stdinHelp

func (a *app) retryCommand() *cobra.Command {
	var only filters
	cmd := &cobra.Command{
		Use:     "retry QUEUE (KEY... | FILTER...)",
		Short:   "Make waiting and parked keys due now",
		Long:    retryHelp,
		Example: "  reconq retry websites shop/front\n  reconq retry websites --failing --search 'no route'",
		Args:    cobra.MatchAll(arguments(1, unlimited), keysOrFilters),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 1 {
				req, err := only.request(args[0])
				if err != nil {
					return err
				}
				return a.retryChosen(cmd.Context(), req)
			}
			return a.retryNamed(cmd.Context(), args)
		},
	}
	only.addFlags(cmd.Flags())
	only.addFailingFlag(cmd.Flags())
	return cmd
}

// keysOrFilters requires either keys or a non-empty filter flag. It ignores environment variables, so that
// neither a variable nor a script's empty "$KEY" or "$NAMESPACE" turns a retry of a few keys into a retry
// of many.
func keysOrFilters(cmd *cobra.Command, args []string) error {
	var given, blank string
	cmd.Flags().Visit(func(f *pflag.Flag) {
		if !isFilter(f.Name) {
			return
		}
		if given = f.Name; f.Value.String() == f.DefValue {
			blank = fmt.Sprintf("--%s=%s", f.Name, f.Value)
		}
	})
	switch {
	case blank != "":
		return fmt.Errorf("%s would let every key through; give it a value, or leave it out", blank)
	case given != "" && len(args) > 1:
		return fmt.Errorf("give keys or --%s, not both", given)
	case given == "" && len(args) == 1:
		return usageError(cmd, "name keys, or choose them with --failing, --state, --namespace or --search")
	}
	return nil
}

func (a *app) retryNamed(ctx context.Context, args []string) error {
	done, err := a.steerKeys(args, func(keys []string) (previousStates, error) {
		return call(ctx, a, a.operator.RetryKeys, &reconqv1.RetryKeysRequest{Queue: args[0], Keys: keys})
	})
	if err != nil {
		return err
	}
	var present []string
	for i, key := range done.keys {
		if done.states[i] != reconqv1.KeyState_KEY_STATE_ABSENT {
			present = append(present, key)
		}
	}
	found := &obstacles{}
	if len(present) > 0 && done.laterErr == nil {
		found = a.findObstacles(ctx, args[0])
		a.lookUpGroups(ctx, found, present)
	}
	err = a.reportSteered(ctx, done, func(key string, was reconqv1.KeyState) string {
		if was == reconqv1.KeyState_KEY_STATE_ABSENT {
			return "nothing to retry; '" + a.name() + " enqueue' adds a key"
		}
		return retryResult(was) + found.of(key)
	})
	if err != nil {
		return err
	}
	return a.warnOfObstacles(found)
}

func retryResult(was reconqv1.KeyState) string {
	switch was {
	case reconqv1.KeyState_KEY_STATE_LEASED:
		return "runs again after this run"
	case reconqv1.KeyState_KEY_STATE_READY:
		return "already due"
	}
	return "due now"
}

// retryChosen lists all matching keys before it retries any. Otherwise a key that failed again would
// appear later in the same listing, and the command might never end.
func (a *app) retryChosen(ctx context.Context, req *reconqv1.ListKeysRequest) error {
	keys, groupOf, err := a.keysToRetry(ctx, req)
	if err != nil {
		return fmt.Errorf("nothing was retried: %w", err)
	}
	var states []reconqv1.KeyState
	_, err = a.sendBatches(keys, func(batch []string) error {
		resp, err := call(ctx, a, a.operator.RetryKeys, &reconqv1.RetryKeysRequest{Queue: req.GetQueue(), Keys: batch})
		states = append(states, resp.GetPreviousStates()...)
		return err
	})
	if err != nil {
		return err
	}
	err = a.printStates(states, func() error {
		if len(keys) == 0 {
			return say(a.stderr, "Nothing to retry among the %s.", chosen(req, "keys"))
		}
		return say(a.stdout, "Retried %d of the %s: %s.", len(keys), chosen(req, "keys"), tally(states))
	})
	if err != nil || len(keys) == 0 {
		return err
	}
	found := a.findObstacles(ctx, req.GetQueue())
	found.groupOf = groupOf
	return a.warnOfObstacles(found)
}

// keysToRetry lists the waiting and parked keys that pass the filters. It never includes ready or leased
// keys, which are already due or running.
func (a *app) keysToRetry(ctx context.Context, req *reconqv1.ListKeysRequest) (keys []string, groupOf map[string]string, _ error) {
	states := []reconqv1.KeyState{reconqv1.KeyState_KEY_STATE_WAITING, reconqv1.KeyState_KEY_STATE_PARKED}
	if state := req.GetState(); slices.Contains(states, state) {
		states = []reconqv1.KeyState{state}
	} else if state != reconqv1.KeyState_KEY_STATE_UNSPECIFIED {
		return nil, nil, fmt.Errorf("%s keys have their run already; use --state waiting or parked", word(state))
	}
	groupOf = map[string]string{}
	req = proto.CloneOf(req)
	for _, req.State = range states {
		err := a.eachPage(ctx, req, 0, func(page *reconqv1.ListKeysResponse) error {
			for _, k := range page.GetKeys() {
				if _, seen := groupOf[k.GetKey()]; !seen {
					groupOf[k.GetKey()], keys = k.GetGroup(), append(keys, k.GetKey())
				}
			}
			return nil
		})
		if err != nil {
			return nil, nil, err
		}
	}
	return keys, groupOf, nil
}

// tally counts keys by state, as in "2 waiting, 1 parked".
func tally(states []reconqv1.KeyState) string {
	var order []reconqv1.KeyState
	counts := map[reconqv1.KeyState]int{}
	for _, state := range states {
		if counts[state]++; counts[state] == 1 {
			order = append(order, state)
		}
	}
	parts := make([]string, len(order))
	for i, state := range order {
		parts[i] = fmt.Sprint(counts[state], " ", word(state))
	}
	return strings.Join(parts, ", ")
}
