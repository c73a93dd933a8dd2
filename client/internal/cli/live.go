package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// untilInterrupted runs a command that never ends by itself, and treats Ctrl-C as success.
func untilInterrupted(ctx context.Context, run func(context.Context) error) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second signal ends a write to a stuck pipe.
	err := run(ctx)
	if ctx.Err() != nil {
		err = nil
	}
	return err
}

// outage marks an error that may pass by itself, or on another broker.
type outage struct{ error }

func isOutage(err error) bool {
	return errors.As(err, &outage{})
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
