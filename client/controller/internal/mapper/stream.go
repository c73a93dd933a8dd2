package mapper

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/reconq/reconq/client/internal/route"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	// heartbeat is how often the results so far are sent, or else an empty request.
	heartbeat = 500 * time.Millisecond
	// silenceLimit is how long a broker may send nothing.
	silenceLimit = 3 * time.Second
	// farewellLimit is how long a stopping worker waits to hear that its keys are stored.
	farewellLimit = 2 * time.Second
	// maxResponseBytes fits a batch that ends with the largest change.
	maxResponseBytes = 16 << 20
	// requestBytes is the approximate size limit of one request. itemBytes is an upper bound on the size
	// of a result or a key without its text.
	requestBytes, itemBytes = 512 << 10, 32
)

var (
	errSilent = errors.New("the broker does not answer")
	errLeft   = errors.New("the worker has left the stream")
	errEnded  = errors.New("the broker ended the stream")
)

// mapStream is one Map call, on a connection of its own.
type mapStream struct {
	mapper *Mapper
	call   pb.ObjectService_MapClient
	// served says that the broker has answered.
	served bool
	// drained is closed when the broker has asked for a reconnect, and all batches are answered.
	drained chan struct{}

	// sending is held while results are taken and sent, which keeps them in order.
	sending sync.Mutex

	mu    sync.Mutex
	state streamState
	// mapping counts the batches that are not answered in full.
	mapping int
	unsent  []*pb.MapResult
	// unconfirmed has the keys of the batches that are not known to be stored, by ID.
	unconfirmed map[uint64]*batchKeys
}

type streamState int

const (
	open streamState = iota
	// draining means that the broker sends no more batches.
	draining
	// closed means that no more results can be sent.
	closed
)

type batchKeys struct {
	kind string
	keys []*pb.MappedKey
}

func newStream(m *Mapper) *mapStream {
	return &mapStream{mapper: m, drained: make(chan struct{}), unconfirmed: map[uint64]*batchKeys{}}
}

// run serves the stream, and returns why it ended. When stop ends, it sends its last results and closes the stream.
func (s *mapStream) run(stop context.Context, address route.Address, patience time.Duration) (err error) {
	conn, err := s.mapper.Brokers.Dial(address, 2*patience) // Longer than the timer below, which fires first.
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithCancelCause(context.WithoutCancel(stop))
	var background sync.WaitGroup
	defer func() {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		cancel(nil)
		background.Wait()
		s.forwardUnconfirmed()
	}()
	silence := time.AfterFunc(patience, func() { cancel(errSilent) })
	defer silence.Stop()
	// The time limit on leaving has its own goroutine, because a frozen broker can block sending.
	background.Go(func() {
		select {
		case <-stop.Done():
		case <-ctx.Done():
		}
		select {
		case <-time.After(farewellLimit):
			cancel(errLeft)
		case <-ctx.Done():
		}
	})

	if s.call, err = pb.NewObjectServiceClient(conn).Map(ctx, grpc.MaxCallRecvMsgSize(maxResponseBytes)); err != nil {
		return err
	}
	// Errors of Send are ignored, because Recv returns the stream's status.
	_ = s.call.Send(&pb.MapRequest{Hello: s.mapper.Hello})
	silence.Reset(max(patience, silenceLimit))
	background.Go(func() { s.beat(ctx, stop) })
	for {
		response, err := s.call.Recv()
		if err != nil {
			return s.explain(err)
		}
		silence.Reset(silenceLimit)
		if err := s.receive(response); err != nil {
			return err
		}
	}
}

func (s *mapStream) explain(err error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !errors.Is(err, io.EOF):
		return err
	case s.state == open:
		return errEnded
	}
	return errLeft
}

// receive handles a response. It never blocks, so that a slow worker is not mistaken for a silent broker.
func (s *mapStream) receive(r *pb.MapResponse) error {
	m, scopes := s.mapper, s.mapper.Hello.GetWatches()
	if n := len(r.GetWatches()); n > 0 && n != len(scopes) {
		return fmt.Errorf("the broker sent the states of %d watches, and %d are declared", n, len(scopes))
	}
	if b := r.GetBatch(); b != nil && int(b.GetWatch()) >= len(scopes) {
		return fmt.Errorf("the broker sent changes of watch %d, and %d are declared", b.GetWatch(), len(scopes))
	}
	statuses := r.GetWatches()
	if !s.served && len(statuses) == 0 {
		statuses = slices.Repeat([]*pb.MapWatchStatus{{Reason: "Starting", Message: "the broker has yet to find the kind"}}, len(scopes))
	}
	s.served = true
	m.Gate.heard(scopes, statuses)

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, id := range r.GetStored() {
		delete(s.unconfirmed, id)
	}
	if b := r.GetBatch(); b != nil && s.state == open {
		s.mapping++
		m.batches.Go(func() { s.answer(b, scopes[b.GetWatch()].GetKind()) })
	}
	if r.GetReconnect() && s.state == open {
		s.state = draining
		s.noteDrained()
	}
	return nil
}

// noteDrained closes s.drained once a draining stream has answered every batch. The caller must hold s.mu.
func (s *mapStream) noteDrained() {
	if s.state == draining && s.mapping == 0 {
		close(s.drained)
	}
}

func (s *mapStream) answer(batch *pb.ChangeBatch, kind string) {
	given := &batchKeys{kind: kind}
	s.mapper.mapBatch(batch, func(r *pb.MapResult) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.state == closed {
			s.forward(&batchKeys{kind, r.GetKeys()})
			return false
		}
		s.unsent, given.keys = append(s.unsent, r), append(given.keys, r.GetKeys()...)
		s.unconfirmed[batch.GetId()] = given
		return true
	})
	s.flush(false)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.mapping--
	s.noteDrained()
}

// beat keeps the stream alive, and closes its sending side when it is time to leave.
func (s *mapStream) beat(ctx, stop context.Context) {
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			s.flush(false)
			continue
		case <-s.drained:
		case <-stop.Done():
		case <-ctx.Done():
			return
		}
		s.flush(true)
		return
	}
}

// flush sends the results that have gathered, or an empty request.
func (s *mapStream) flush(last bool) {
	s.sending.Lock()
	defer s.sending.Unlock()
	s.mu.Lock()
	results, was := s.unsent, s.state
	if s.unsent = nil; last {
		s.state = closed
	}
	s.mu.Unlock()
	if was == closed {
		return
	}
	for _, request := range pack(results) {
		_ = s.call.Send(request)
	}
	if last {
		_ = s.call.CloseSend()
	}
}

// pack puts results into one or more requests, and splits those that do not fit.
func pack(results []*pb.MapResult) []*pb.MapRequest {
	requests, size := []*pb.MapRequest{{}}, 0
	put := func(r *pb.MapResult) {
		last := requests[len(requests)-1]
		last.Results = append(last.Results, r)
	}
	for _, r := range results {
		size += itemBytes + len(r.GetError())
		keys, from := r.GetKeys(), 0
		for i, key := range keys {
			if size > requestBytes {
				put(&pb.MapResult{Batch: r.GetBatch(), Change: r.GetChange(), Keys: keys[from:i], More: true})
				requests, size, from = append(requests, &pb.MapRequest{}), 0, i
			}
			size += itemBytes + len(key.GetKey())
		}
		r.Keys = keys[from:]
		put(r)
	}
	return requests
}

// forwardUnconfirmed forwards the keys that the broker had not confirmed when the stream ended. The broker
// has those changes mapped again, but a handler that keeps state may not produce the same keys twice.
func (s *mapStream) forwardUnconfirmed() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state = closed
	for _, given := range s.unconfirmed {
		s.forward(given)
	}
}

func (s *mapStream) forward(given *batchKeys) {
	for _, key := range given.keys {
		s.mapper.Forward(given.kind, key)
	}
}
