package mappers

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/reconq/reconq/broker/internal/cluster"
	"github.com/reconq/reconq/broker/internal/convert"
	"github.com/reconq/reconq/broker/internal/refusal"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// Serve runs a stream, whose first request has been read, until it ends.
func (h *Hub) Serve(stream MapStream, first *pb.MapRequest, caller StreamCaller) error {
	declared, err := convert.MapHello(first.GetHello())
	if err != nil {
		return err
	}
	s, c, err := h.open(first.GetHello())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(stream.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer cancel()
	defer h.change(func() {
		s.end(nil)
		h.sessions = slices.DeleteFunc(h.sessions, func(other *mapSession) bool { return other == s })
	})
	running.Go(func() { s.admit(ctx, c, caller, declared) })
	// A frozen worker blocks Send, so the clock has a goroutine of its own.
	running.Go(func() { s.keepTime(ctx) })
	// Nothing but the end of the stream unblocks Recv, so this cannot be waited for.
	go s.read(stream, first)
	return s.write(ctx, stream)
}

func (h *Hub) open(hello *pb.MapHello) (*mapSession, *cluster.Cluster, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.draining || h.cluster == nil {
		return nil, nil, refusal.New(refusal.ErrUnavailable, "the broker is starting or stopping")
	}
	c, err := h.cluster()
	if err != nil {
		return nil, nil, err
	}
	now := time.Now()
	s := &mapSession{
		hub: h, hello: hello, heard: now, mail: make(chan struct{}, 1), calls: map[uint64]*batchCall{},
		// Workers that connected together should not all come back together.
		retires: now.Add(time.Duration(float64(h.MaxStreamAge) * (0.8 + 0.4*rand.Float64()))),
	}
	if h.sessions = append(h.sessions, s); !s.hasApplication() {
		h.OnApplication()
	}
	return s, c, nil
}

func (s *mapSession) write(ctx context.Context, stream MapStream) error {
	for {
		s.hub.mu.Lock()
		var next *pb.MapResponse
		if len(s.outbox) > 0 {
			next, s.outbox[0], s.outbox = s.outbox[0], nil, s.outbox[1:]
		}
		done, err := s.standing == ended, s.err
		s.hub.mu.Unlock()
		switch {
		case next != nil:
			if err := stream.Send(next); err != nil {
				return err
			}
		case done:
			return err
		default:
			select {
			case <-s.mail:
			case <-ctx.Done():
				return ctx.Err()
			}
		}
	}
}

func (s *mapSession) read(stream MapStream, request *pb.MapRequest) {
	err := s.takeRequest(request)
	for err == nil {
		if request, err = stream.Recv(); request.GetHello() != nil {
			err = refusal.New(refusal.ErrInvalid, "hello belongs in the first request only")
		}
		if err == nil {
			err = s.takeRequest(request)
		}
	}
	s.hub.change(func() {
		if errors.Is(err, io.EOF) {
			s.close()
		} else {
			s.end(err)
		}
	})
}

func (s *mapSession) takeRequest(request *pb.MapRequest) error {
	if len(request.GetResults()) > 0 {
		defer s.hub.OnNews()
	}
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	s.heard = time.Now()
	for _, r := range request.GetResults() {
		if err := s.take(r); err != nil {
			return err
		}
	}
	return nil
}

func (s *mapSession) keepTime(ctx context.Context) {
	ticker := time.NewTicker(checkInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		s.hub.mu.Lock()
		news := s.checkLimits(time.Now())
		s.hub.mu.Unlock()
		if news {
			s.hub.change(func() {})
		}
	}
}
