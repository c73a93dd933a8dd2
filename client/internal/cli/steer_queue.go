package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

func (a *app) pauseCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "pause QUEUE",
		Short: "Stop a queue's deliveries; runs finish, and events are still accepted",
		Args:  arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			resp, err := call(cmd.Context(), a, a.operator.PauseQueue, &reconqv1.PauseQueueRequest{Queue: args[0]})
			if err != nil {
				return err
			}
			return a.print(resp, func() error { return say(a.stdout, "Paused %s.", args[0]) })
		},
	}
}

func (a *app) resumeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "resume QUEUE",
		Short: "Undo pause",
		Args:  arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			resp, err := call(cmd.Context(), a, a.operator.ResumeQueue, &reconqv1.ResumeQueueRequest{Queue: args[0]})
			if err != nil {
				return err
			}
			return a.print(resp, func() error { return say(a.stdout, "Resumed %s.", args[0]) })
		},
	}
}

func (a *app) resyncCommand() *cobra.Command {
	req := &reconqv1.ResyncQueueRequest{}
	cmd := &cobra.Command{
		Use:   "resync QUEUE",
		Short: "Run every object of a queue's kind again, at the lowest priority",
		Args:  arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			req.Queue = args[0]
			woken := func(r *reconqv1.ResyncQueueResponse) string { return "woke " + count(r.GetWoken(), "parked key") }
			resp, err := follow(cmd.Context(), a, a.operator.ResyncQueue, req, woken)
			if err != nil && resp.GetWoken() > 0 {
				return fmt.Errorf("%s, then stopped: %w", woken(resp), err)
			} else if err != nil {
				return err
			}
			return a.print(resp, func() error {
				if req.GetIncludeParked() {
					return say(a.stdout, "Asked for a resync of %s, and %s.", args[0], woken(resp))
				}
				return say(a.stdout, "Asked for a resync of %s.", args[0])
			})
		},
	}
	cmd.Flags().BoolVar(&req.IncludeParked, "include-parked", false, "also wake every parked key")
	return cmd
}

func (a *app) purgeCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:   "purge QUEUE",
		Short: "Drop every key of a queue that is not leased",
		Args:  arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			queue := args[0]
			if !yes {
				if err := a.confirmPurge(cmd.Context(), queue); err != nil {
					return err
				}
			}
			resp, err := follow(cmd.Context(), a, a.operator.PurgeQueue, &reconqv1.PurgeQueueRequest{Queue: queue},
				func(r *reconqv1.PurgeQueueResponse) string { return "dropped " + count(r.GetDropped(), "key") })
			dropped := count(resp.GetDropped(), "key")
			if err != nil && resp.GetDropped() > 0 {
				return fmt.Errorf("dropped at least %s, then stopped: %w", dropped, err)
			} else if err != nil {
				return err
			}
			return a.print(resp, func() error {
				if resp.GetLeased() > 0 {
					return say(a.stdout, "Dropped %s from %s, and left %s.", dropped, queue, count(resp.GetLeased(), "leased key"))
				}
				return say(a.stdout, "Dropped %s from %s.", dropped, queue)
			})
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask for confirmation")
	return cmd
}

func (a *app) confirmPurge(ctx context.Context, queue string) error {
	if !isTerminal(a.stdin) {
		return fmt.Errorf("purge drops every key of %s that is not leased, and there is no terminal to ask on; add --yes", queue)
	}
	resp, err := call(ctx, a, a.operator.GetQueue, &reconqv1.GetQueueRequest{Queue: queue})
	if err != nil {
		return err
	}
	keys := resp.GetQueue().GetKeys()
	question := fmt.Sprintf("Drop %d ready, %d waiting and %d parked keys from %s at %s?",
		keys.GetReady(), keys.GetWaiting(), keys.GetParked(), queue, a.server)
	if !confirmed(a.stdin, a.stderr, question) {
		return fmt.Errorf("%s was not purged", queue)
	}
	return nil
}

func confirmed(in io.Reader, out io.Writer, question string) bool {
	fmt.Fprint(out, printable(question), " [y/N] ")
	answer, err := bufio.NewReader(in).ReadString('\n')
	answer = strings.ToLower(strings.TrimSpace(answer))
	return err == nil && (answer == "y" || answer == "yes")
}
