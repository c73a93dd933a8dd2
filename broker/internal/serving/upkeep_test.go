package serving

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/store"
)

// findings is a store whose checks return these losses in turn, and then end the test's upkeep.
type findings struct {
	store.Upkeep
	losses []queue.Loss
	due    chan struct{}
	stop   context.CancelFunc
}

func (f *findings) Maintain(context.Context) (queue.Upkeep, error) {
	found := queue.Upkeep{Loss: f.losses[0]}
	if f.losses = f.losses[1:]; len(f.losses) == 0 {
		f.stop()
	} else {
		poke(f.due)
	}
	return found, nil
}

func TestEachPartOfALossIsLoggedOnce(t *testing.T) {
	t.Parallel()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	at := queue.Time(time.Now().UnixMicro())
	first := queue.Loss{Count: 1, At: at, Parts: map[string]int{"ready": 3}}
	more := queue.Loss{Count: 1, At: at, Parts: map[string]int{"ready": 3, "records": 5}}
	f := &findings{losses: []queue.Loss{first, first, more, more}, due: make(chan struct{}, 1), stop: stop}
	logged := 0
	u := upkeep{store: f, log: slog.New(slog.DiscardHandler), due: f.due, onLoss: func() { logged++ }}
	poke(u.due)
	if u.run(ctx); logged != 2 {
		t.Errorf("a loss that grew once was logged %d times, want 2", logged)
	}
}
