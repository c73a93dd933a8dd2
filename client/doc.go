// Package client connects a Go program to reconq brokers, to run a queue's
// keys, to enqueue events, and to inspect and steer queues.
//
// A worker is a [Handler] given to [Client.Work]:
//
//	c, err := client.New("reconq:7420")
//	if err != nil {
//		return err
//	}
//	defer c.Close()
//
//	return c.Work(ctx, "websites", func(ctx context.Context, d client.Delivery) (client.Result, error) {
//		if err := reconcile(ctx, d.Namespace(), d.Name()); err != nil {
//			return client.Result{}, err // or client.Terminal(err), client.RetryAfter(err, time.Minute)
//		}
//		return client.Result{RequeueAfter: time.Hour}, nil
//	}, client.Concurrency(16))
//
// Delivery is at least once, so a handler must be safe to repeat. A handler holds its key under a lease,
// which Work renews through whichever broker it can reach. If Work cannot renew the lease, it cancels the
// handler's context before the key can go to another worker, and the handler should return promptly. A
// newer event or an administrator can also ask a run to stop: see [ErrSuperseded] and [ErrCancelled].
//
// Errors carry a gRPC status code, which [google.golang.org/grpc/status.Code] reads.
package client
