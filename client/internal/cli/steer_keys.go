package cli

import (
	"context"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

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
			all := &reconqv1.DropKeysResponse{}
			return a.steerKeys(cmd.Context(), args[1:], all, dropResult, func(ctx context.Context, keys []string) (proto.Message, error) {
				return call(ctx, a, a.operator.DropKeys, &reconqv1.DropKeysRequest{Queue: args[0], Keys: keys})
			})
		},
	}
}

func dropResult(was reconqv1.KeyState) string {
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
			send := func(ctx context.Context, keys []string) (proto.Message, error) {
				return call(ctx, a, a.operator.CancelRuns, &reconqv1.CancelRunsRequest{Queue: args[0], Keys: keys})
			}
			return a.steerKeys(cmd.Context(), args[1:], &reconqv1.CancelRunsResponse{}, cancelResult, send)
		},
	}
}

func cancelResult(was reconqv1.KeyState) string {
	if was == reconqv1.KeyState_KEY_STATE_LEASED {
		return "its run is asked to stop"
	}
	return "no run to cancel"
}

type previousStates interface {
	proto.Message
	GetPreviousStates() []reconqv1.KeyState
}

// steerKeys joins the responses of send in all, and says what each key was and
// what became of it, even if a later batch failed.
func (a *app) steerKeys(ctx context.Context, args []string, all previousStates,
	result func(reconqv1.KeyState) string, send func(context.Context, []string) (proto.Message, error),
) error {
	keys, sendErr := a.sendKeys(args, func(batch []string) error {
		resp, err := send(ctx, batch)
		if err == nil {
			proto.Merge(all, resp)
		}
		return err
	})
	if sendErr != nil && len(keys) == 0 {
		return sendErr
	}
	err := a.print(all, func() error {
		if len(keys) == 0 {
			return say(a.stderr, "No keys on standard input.")
		}
		t := newTable("KEY", "WAS", "RESULT")
		states := all.GetPreviousStates()
		for i := range min(len(keys), len(states)) {
			t.add(keys[i], word(states[i]), result(states[i]))
		}
		return t.flush(a.stdout)
	})
	if sendErr != nil {
		return sendErr
	}
	return err
}
