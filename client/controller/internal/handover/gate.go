// Package handover keeps reconq replicas from running beside a stock manager during a
// rolling update, by reading who holds the controller's leader election Lease.
package handover

import (
	"context"
	"sync"

	"github.com/go-logr/logr"

	"github.com/reconq/reconq/client/controller/internal/admission"
)

// LeaseGate says whether a replica may take keys. It starts closed, opens when a reconq
// replica is seen to hold the Lease, and closes when a stock manager is.
//
// A Lease that is free or cannot be read changes nothing. A closed gate must stay
// closed then, because a stock standby may be the next to win. An open gate must stay
// open, so that neither the holder's death nor an outage stalls this replica.
type LeaseGate struct {
	log logr.Logger
	// stock names the controllers that this replica itself leaves to the leader.
	stock []string

	keys admission.Gate

	// mu also orders the opening and closing of keys.
	mu sync.Mutex
	// closings counts how often a stock manager has been seen to hold the Lease.
	closings uint64
	// logged is the last reason to wait that was logged.
	logged reason
}

// reason is why a gate is closed.
type reason struct{ text, holder string }

// NewGate returns a closed gate, for a replica that runs the named controllers as stock ones.
func NewGate(log logr.Logger, stock []string) *LeaseGate {
	return &LeaseGate{log: log, stock: stock}
}

// Admit waits until the gate is open, and returns a context that ends when it closes.
func (g *LeaseGate) Admit(ctx context.Context) (context.Context, func(), error) {
	return g.keys.Admit(ctx)
}

// beginRequest must be called before a request for the Lease, and returns the function to call with the
// response. If the watch reports a stock manager while the request is in flight, the response may be out
// of date, so it does not open the gate.
func (g *LeaseGate) beginRequest() (answer func(holder string, err error)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	closings := g.closings
	return func(holder string, err error) {
		g.mu.Lock()
		defer g.mu.Unlock()
		switch {
		case err != nil:
			g.explain(reason{text: "the Lease cannot be read"}, "error", err)
		case holder == "":
			g.explain(reason{text: "nobody holds the Lease, and a stock manager may win it"})
		case runsStock(holder, g.stock):
			g.close(holder)
		case !g.keys.IsOpen() && g.closings == closings:
			g.log.Info("A reconq replica holds the Lease, so this one may take keys", "holder", holder)
			g.keys.Open()
			g.logged = reason{}
		}
	}
}

// watched records a holder that the watch reported. A watch may lag, so it can close the gate but never open it.
func (g *LeaseGate) watched(holder string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if holder != "" && runsStock(holder, g.stock) {
		g.close(holder)
	}
}

// close closes the gate because a stock manager holds the Lease. The caller must hold g.mu.
func (g *LeaseGate) close(holder string) {
	g.closings++
	g.keys.Close()
	g.explain(reason{"a stock manager holds the Lease", holder}, "holder", holder)
}

// explain logs why the gate is closed, if it is and the reason is new. It needs g.mu to be held.
func (g *LeaseGate) explain(why reason, details ...any) {
	if !g.keys.IsOpen() && why != g.logged {
		g.logged = why
		g.log.Info("Taking no keys, because "+why.text, details...)
	}
}
