package feed

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"
)

// tap sits on a path that calls take. It records them, and lets a test hold them.
type tap[T any] struct {
	t     *testing.T
	mu    sync.Mutex
	gates []*gate[T]
	past  []T
}

// gate holds the calls that match, until it is opened.
type gate[T any] struct {
	tap             *tap[T]
	match           func(T) bool
	arrived         chan T
	proceed, opened chan struct{}
}

func (p *tap[T]) hold(match func(T) bool) *gate[T] {
	g := &gate[T]{tap: p, match: match, arrived: make(chan T), proceed: make(chan struct{}), opened: make(chan struct{})}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.gates = append(p.gates, g)
	return g
}

func (p *tap[T]) held() []*gate[T] {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.gates)
}

// pass waits at each gate that matches a call.
func (p *tap[T]) pass(ctx context.Context, call T) error {
	for _, g := range p.held() {
		if !g.match(call) {
			continue
		}
		select {
		case g.arrived <- call:
		case <-g.opened:
		case <-ctx.Done():
		}
		select {
		case <-g.proceed:
		case <-g.opened:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (p *tap[T]) record(call T) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.past = append(p.past, call)
}

// seen returns the finished calls that match.
func (p *tap[T]) seen(match func(T) bool) []T {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(p.past), func(call T) bool { return !match(call) })
}

func (p *tap[T]) count(match func(T) bool) int { return len(p.seen(match)) }

// await returns the first finished call that matches, once there is one.
func (p *tap[T]) await(what string, match func(T) bool) T {
	p.t.Helper()
	await(p.t, what, func() bool { return p.count(match) > 0 })
	return p.seen(match)[0]
}

func (p *tap[T]) never(what string, match func(T) bool) {
	p.t.Helper()
	if n := p.count(match); n > 0 {
		p.t.Errorf("%s: got %d, want none", what, n)
	}
}

// reached waits for a call to arrive, and goes on holding it.
func (g *gate[T]) reached() (call T) {
	g.tap.t.Helper()
	select {
	case call = <-g.arrived:
	case <-time.After(patience):
		g.tap.t.Fatal("timed out waiting for a call to reach the gate")
	}
	return call
}

// step lets the call that was reached through, and holds the next.
func (g *gate[T]) step() T {
	g.tap.t.Helper()
	g.proceed <- struct{}{}
	return g.reached()
}

func (g *gate[T]) open() {
	g.tap.mu.Lock()
	defer g.tap.mu.Unlock()
	g.tap.gates = slices.DeleteFunc(g.tap.gates, func(other *gate[T]) bool { return other == g })
	close(g.opened)
}
