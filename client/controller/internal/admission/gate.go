// Package admission lets work go on only while some condition holds.
package admission

import (
	"context"
	"sync"
)

// Gate is open while the condition holds. Its zero value is closed, and it is safe for concurrent use.
type Gate struct {
	mu sync.Mutex
	// term is nil while the gate is closed. endTerm ends it.
	term    context.Context
	endTerm context.CancelFunc
	// opened is closed when the next term begins. It is nil while nobody waits for that.
	opened chan struct{}
}

// Admit waits until the gate is open, and returns a context that ends when it closes, and
// a function that releases that context. It fails only if ctx ends first.
func (g *Gate) Admit(ctx context.Context) (context.Context, func(), error) {
	for {
		g.mu.Lock()
		if g.term == nil && g.opened == nil {
			g.opened = make(chan struct{})
		}
		term, opened := g.term, g.opened
		g.mu.Unlock()
		if term != nil {
			admitted, cancel := context.WithCancel(ctx)
			stop := context.AfterFunc(term, cancel)
			return admitted, func() { stop(); cancel() }, nil
		}
		select {
		case <-opened:
		case <-ctx.Done():
			return nil, nil, ctx.Err()
		}
	}
}

// IsOpen reports whether Admit would return at once.
func (g *Gate) IsOpen() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.term != nil
}

// Open lets waiting and later calls of Admit return. It does nothing to an open gate.
func (g *Gate) Open() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.term == nil {
		g.term, g.endTerm = context.WithCancel(context.Background())
	}
	if g.opened != nil {
		close(g.opened)
		g.opened = nil
	}
}

// Close closes the gate, and cancels every context that Admit has returned.
func (g *Gate) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.term != nil {
		g.endTerm()
		g.term = nil
	}
}
