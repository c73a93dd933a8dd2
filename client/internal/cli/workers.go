package cli

import (
	"io"
	"time"

	"github.com/spf13/cobra"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

func (a *app) workersCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "workers [QUEUE]",
		Short: "List the connected workers",
		Args:  arguments(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			req := &reconqv1.ListWorkersRequest{}
			if len(args) > 0 {
				req.Queue = args[0]
			}
			resp, err := call(cmd.Context(), a, a.operator.ListWorkers, req)
			if err != nil {
				return err
			}
			return a.print(resp, func() error {
				if len(resp.GetWorkers()) == 0 {
					return say(a.stderr, "No workers are connected.")
				}
				return writeWorkers(a.stdout, resp.GetWorkers(), time.Now())
			})
		},
	}
}

func writeWorkers(w io.Writer, workers []*reconqv1.Worker, now time.Time) error {
	t := newTable("NAME", "QUEUE", "CONCURRENCY", "FREE", "DELIVERIES", "BROKER", "ADDRESS", "AGE")
	for _, worker := range workers {
		var concurrency any = none
		if n := worker.GetConcurrency(); n > 0 {
			concurrency = n
		}
		t.add(worker.GetName(), worker.GetQueue(), concurrency, worker.GetCredits(), worker.GetDeliveries(),
			worker.GetBroker(), worker.GetAddress(), age(now.Sub(worker.GetConnectTime().AsTime())))
	}
	return t.flush(w)
}
