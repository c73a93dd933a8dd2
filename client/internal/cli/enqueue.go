package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/reconq/reconq/client"
	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

func (a *app) enqueueCommand() *cobra.Command {
	var event client.Event
	cmd := &cobra.Command{
		Use:   "enqueue QUEUE KEY...",
		Short: "Ask for a run of each key",
		Long:  "Ask for a run of each key.\n\n" + stdinHelp + "\nIn a queue with 'for', it also takes the table of 'kubectl get KIND -A'.",
		Args:  arguments(2, unlimited),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := checkEventFlags(event); err != nil {
				return err
			}
			keys, err := a.keysToEnqueue(cmd.Context(), args[0], args[1:])
			if err != nil {
				return err
			}
			keys, err = a.sendBatches(keys, func(batch []string) error {
				events := make([]client.Event, len(batch))
				for i, key := range batch {
					events[i] = event
					events[i].Key = key
				}
				ctx, cancel := context.WithTimeout(cmd.Context(), a.timeout)
				defer cancel()
				return a.advise(a.client.Enqueue(ctx, args[0], events...))
			})
			if err != nil {
				return err
			}
			return a.print(&reconqv1.EnqueueResponse{}, func() error {
				if len(keys) == 0 {
					return say(a.stderr, "No keys on standard input.")
				}
				return say(a.stdout, "Enqueued %s in %s.", count(len(keys), "key"), args[0])
			})
		},
	}
	cmd.Flags().DurationVar(&event.Delay, "delay", 0, "run after this long; a key's earliest timer wins")
	cmd.Flags().DurationVar(&event.Throttle, "throttle", 0, "run once, when a window of this length ends")
	cmd.Flags().IntVar(&event.Priority, "priority", 0, "-100 to 100; higher runs first")
	cmd.Flags().BoolVar(&event.Interrupt, "interrupt", false, "ask the key's run to stop, if it has one under way")
	// Func distinguishes the group "" from no group, even when an environment variable sets the flag.
	cmd.Flags().Func("group", "put the keys in the group of this `name`, which may be empty", func(name string) error {
		event.Group = &name
		return checkGroup(name)
	})
	return cmd
}

// checkEventFlags refuses bad flags by their names, and before standard input is read.
func checkEventFlags(e client.Event) error {
	switch {
	case e.Delay != 0 && e.Throttle != 0:
		return errors.New("give --delay or --throttle, not both (RECONQ_DELAY and RECONQ_THROTTLE count too)")
	case e.Delay != 0 && e.Interrupt:
		return errors.New("give --delay or --interrupt, not both (RECONQ_DELAY and RECONQ_INTERRUPT count too)")
	case e.Delay < 0 || e.Throttle < 0:
		return errors.New("--delay and --throttle must not be negative")
	case e.Priority < -100 || e.Priority > 100:
		return errors.New("--priority must be -100 to 100")
	}
	return nil
}
