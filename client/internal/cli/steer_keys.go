package cli

import (
	"cmp"
	"context"
	"slices"

	"github.com/spf13/cobra"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

const stdinHelp = `The key "-" reads keys from standard input, one a line.`

func (a *app) dropCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "drop QUEUE KEY...",
		Short: "Forget keys until their next event",
		Long:  "Forget keys, with their failures and timers, until their next event.\n\n" + stdinHelp,
		Args:  arguments(2, unlimited),
		RunE: func(cmd *cobra.Command, args []string) error {
			done, err := a.steerKeys(args, func(keys []string) (previousStates, error) {
				return call(cmd.Context(), a, a.operator.DropKeys, &reconqv1.DropKeysRequest{Queue: args[0], Keys: keys})
			})
			if err != nil {
				return err
			}
			return a.reportSteered(cmd.Context(), done, dropResult)
		},
	}
}

func dropResult(_ string, was reconqv1.KeyState) string {
	switch was {
	case reconqv1.KeyState_KEY_STATE_ABSENT:
		return "nothing to drop"
	case reconqv1.KeyState_KEY_STATE_LEASED:
		return "its run goes on; what was to follow is dropped"
	}
	return "dropped"
}

func (a *app) cancelCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "cancel QUEUE KEY...",
		Short: "Ask the runs of keys to stop, and count them as failed",
		Long:  "Ask the runs of keys to stop. One that does has failed, and is retried with backoff.\n\n" + stdinHelp,
		Args:  arguments(2, unlimited),
		RunE: func(cmd *cobra.Command, args []string) error {
			done, err := a.steerKeys(args, func(keys []string) (previousStates, error) {
				return call(cmd.Context(), a, a.operator.CancelRuns, &reconqv1.CancelRunsRequest{Queue: args[0], Keys: keys})
			})
			if err != nil {
				return err
			}
			return a.reportSteered(cmd.Context(), done, cancelResult)
		},
	}
}

func cancelResult(_ string, was reconqv1.KeyState) string {
	if was == reconqv1.KeyState_KEY_STATE_LEASED {
		return "its run is asked to stop"
	}
	return "no run to cancel"
}

type previousStates interface {
	GetPreviousStates() []reconqv1.KeyState
}

// steered is what retry, drop or cancel has done to the keys that were named.
type steered struct {
	queue string
	// keys were sent, and states has the state that each was found in.
	keys   []string
	states []reconqv1.KeyState
	// onlyStdin is true if no key was an argument.
	onlyStdin bool
	// laterErr is the error of a batch after the first, which left the remaining keys unsent.
	laterErr error
}

// steerKeys sends the keys that a command's arguments name after the queue. It fails if none went through.
func (a *app) steerKeys(args []string, send func(keys []string) (previousStates, error)) (steered, error) {
	done := steered{queue: args[0], onlyStdin: slices.Equal(args[1:], []string{"-"})}
	keys, err := gatherKeys(args[1:], a.stdin, readKeys)
	if err != nil {
		return done, err
	}
	keys, err = a.sendBatches(keys, func(batch []string) error {
		resp, err := send(batch)
		done.states = append(done.states, resp.GetPreviousStates()...)
		return err
	})
	if len(keys) == 0 {
		return done, err
	}
	done.keys, done.laterErr = keys[:min(len(keys), len(done.states))], err
	return done, nil
}

// reportSteered says what each key was and what became of it, even if a later batch failed.
func (a *app) reportSteered(ctx context.Context, done steered, result func(key string, was reconqv1.KeyState) string) error {
	err := a.printStates(done.states, func() error {
		if len(done.keys) == 0 {
			return say(a.stderr, "No keys on standard input.")
		}
		t := newTable("KEY", "WAS", "RESULT")
		for i, key := range done.keys {
			if t.add(key, word(done.states[i]), result(key, done.states[i])); len(t.rows) >= alignedRows {
				if err := t.flush(a.stdout); err != nil {
					return err
				}
			}
		}
		return t.flush(a.stdout)
	})
	if err := cmp.Or(done.laterErr, err); err != nil {
		return err
	}
	return a.warnOfListing(ctx, done)
}

// printStates prints the response of retry, drop or cancel, which all have the same one field.
func (a *app) printStates(states []reconqv1.KeyState, forPeople func() error) error {
	document := func(states []reconqv1.KeyState) any { return &reconqv1.RetryKeysResponse{PreviousStates: states} }
	return printList(a, states, document, forPeople)
}

// warnOfListing warns if none of the keys on standard input was in the queue and they look like kubectl
// output. Such lines cannot be refused beforehand, because a queue may hold such keys and the user may
// want to drop them.
func (a *app) warnOfListing(ctx context.Context, done steered) error {
	isPresent := func(was reconqv1.KeyState) bool { return was != reconqv1.KeyState_KEY_STATE_ABSENT }
	if !done.onlyStdin || len(done.keys) == 0 || slices.ContainsFunc(done.states, isPresent) {
		return nil
	}
	kind, _ := a.keyKindOf(ctx, done.queue) // The command has succeeded, so an outage now costs only the warning.
	if warning := kind.doubts(done.keys); warning != "" {
		return say(a.stderr, "%s", warning)
	}
	return nil
}
