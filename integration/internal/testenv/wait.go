package testenv

import (
	"context"
	"fmt"
	"time"
)

const (
	pollInterval = 20 * time.Millisecond
	// startTimeout bounds every wait for a server. It allows for a heavily loaded machine.
	startTimeout = 3 * time.Minute
)

// Eventually calls check until it returns nil. If ctx ends first, the error
// wraps the last one that check returned in time.
func Eventually(ctx context.Context, check func(context.Context) error) error {
	var last error
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), last)
		case <-time.After(pollInterval):
		}
	}
}
