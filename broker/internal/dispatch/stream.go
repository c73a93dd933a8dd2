package dispatch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"time"

	"github.com/reconq/reconq/broker/internal/convert"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/refusal"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// A stream is not read while it has this much waiting, which bounds the memory of
// a worker that speaks faster than the store answers, or does not listen.
const (
	maxPending = queue.MaxRequestItems
	maxOutbox  = 256
)

// WorkStream is a worker's connection. Recv must return once Serve has.
type WorkStream interface {
	Context() context.Context
	Recv() (*pb.WorkRequest, error)
	Send(*pb.WorkResponse) error
}

// Serve runs a stream, whose first request has been read, until it ends.
func (d *Dispatcher) Serve(stream WorkStream, first *pb.WorkRequest, address string) error {
	s, err := d.open(first, address)
	if err != nil {
		return err
	}
	if d.OnActivity != nil {
		d.OnActivity()
		defer d.OnActivity()
	}
	defer d.set(s.leave)
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	// Nothing but the end of the stream unblocks Recv, so this cannot be waited for.
	go d.read(ctx, s, stream, first)

	for {
		d.mu.Lock()
		var next *pb.WorkResponse
		if len(s.outbox) > 0 {
			next, s.outbox[0], s.outbox = s.outbox[0], nil, s.outbox[1:]
		}
		ended, err := s.ended, s.err
		d.mu.Unlock()

		switch {
		case next != nil:
			if err := stream.Send(next); err != nil {
				return err
			}
			poke(s.room)
		case ended:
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

func (d *Dispatcher) open(first *pb.WorkRequest, address string) (*workSession, error) {
	hello := first.GetHello()
	if err := queue.CheckHolder(hello.GetWorker()); err != nil {
		return nil, refusal.New(refusal.ErrInvalid, "hello: %v", err)
	}
	if n := hello.GetConcurrency(); n > queue.MaxRequestItems {
		return nil, refusal.New(refusal.ErrInvalid, "hello: concurrency is %d; the limit is %d", n, queue.MaxRequestItems)
	}
	if name := hello.GetApplication(); name != "" {
		if err := queue.CheckApplication(name); err != nil {
			return nil, refusal.New(refusal.ErrInvalid, "hello: %v", err)
		}
	}
	kinds, err := convert.Kinds(first.GetWatchedKinds())
	if err != nil {
		return nil, err
	}
	now := time.Now()
	s := &workSession{
		fit:    fit{application: hello.GetApplication(), kinds: kinds},
		worker: hello.GetWorker(), address: address, concurrency: hello.GetConcurrency(), compact: hello.GetCompact(),
		// Workers that connected together should not all come back together.
		opened: now, retires: now.Add(time.Duration(float64(d.MaxStreamAge) * (0.8 + 0.4*rand.Float64()))),
		mail: make(chan struct{}, 1), room: make(chan struct{}, 1),
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.leaving {
		return nil, refusal.New(refusal.ErrUnavailable, "the broker is stopping")
	}
	if d.refused != nil {
		return nil, d.refused
	}
	if len(first.GetRenewals()) > 0 {
		s.busy(now, d.heartbeat)
	}
	s.admit(d.application)
	s.compare(d.watched)
	d.sessions, d.opened, d.interruptsSeen = append(d.sessions, s), d.opened+1, 0
	if !s.admitted && d.application == "" && d.OnApplication != nil {
		d.OnApplication()
	}
	return s, nil
}

// read passes the worker's requests to the session until either has ended.
func (d *Dispatcher) read(ctx context.Context, s *workSession, stream WorkStream, first *pb.WorkRequest) {
	err := d.take(s, first)
	poke(d.news)
	for err == nil {
		var req *pb.WorkRequest
		if err = d.awaitRoom(ctx, s); err != nil {
			break
		}
		if req, err = stream.Recv(); err != nil {
			break
		}
		if req.GetHello() != nil {
			err = refusal.New(refusal.ErrInvalid, "hello belongs in the first request only")
			break
		}
		err = d.take(s, req)
	}
	d.set(func() {
		if errors.Is(err, io.EOF) {
			s.closed, s.finished = true, true
		} else {
			s.end(err)
		}
	})
}

func (d *Dispatcher) awaitRoom(ctx context.Context, s *workSession) error {
	for {
		d.mu.Lock()
		full := s.pending() >= maxPending || len(s.outbox) >= maxOutbox
		d.mu.Unlock()
		if !full {
			return nil
		}
		select {
		case <-s.room:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// take applies all of a request to the session, or none of it.
func (d *Dispatcher) take(s *workSession, req *pb.WorkRequest) error {
	received := time.Now()
	if err := cmp.Or(convert.Count("outcomes", len(req.GetOutcomes())+len(req.GetAckedKeys()), 0), convert.Count("renewals", len(req.GetRenewals()), 0)); err != nil {
		return err
	}
	outcomes, writes, err := readOutcomes(req.GetOutcomes())
	if err != nil {
		return err
	}
	acked, tokens := req.GetAckedKeys(), req.GetAckedTokens()
	if len(acked) != len(tokens) {
		return refusal.New(refusal.ErrInvalid, "there are %d acked_keys and %d acked_tokens", len(acked), len(tokens))
	}
	kinds, err := convert.Kinds(req.GetWatchedKinds())
	if err != nil {
		return err
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	if credits := int64(s.credits) + int64(req.GetCredits()); credits > queue.MaxRequestItems && !s.closed {
		return refusal.New(refusal.ErrInvalid, "the stream would have %d unused credits; the limit is %d", credits, queue.MaxRequestItems)
	}
	took := s.takes(received, d.heartbeat)
	s.stamp, s.stampAt = req.GetStamp(), received
	if req.GetWatchedKinds() != nil {
		s.kinds = kinds
		s.compare(d.watched)
		poke(d.news)
	}
	if req.GetDrain() {
		s.closed, s.drainAsked = true, true
	}
	if !s.closed {
		s.credits += int(req.GetCredits())
	}
	for resource, version := range writes {
		s.writes = append(s.writes, queue.ReadVersion{Resource: resource, Version: version})
	}
	for i, key := range acked {
		s.outcomes = append(s.outcomes, queue.Outcome{Key: convert.LeasedKey(key), Token: tokens[i]})
	}
	s.outcomes = append(s.outcomes, outcomes...)
	for _, r := range req.GetRenewals() {
		s.renewals = append(s.renewals, queue.Renewal{Key: convert.LeasedKey(r.GetKey()), Token: r.GetToken()})
	}
	// The first response has to carry the status, and answers a ping as well.
	if req.GetPing() && s.toldStatus != nil {
		s.send(&pb.WorkResponse{Stamp: s.stamp})
	}
	// An idle worker's ping is no news, and a thousand of them must cost little.
	if s.pending() > 0 || s.drainAsked || req.GetCredits() > 0 || took != s.takes(received, d.heartbeat) {
		poke(d.news)
	}
	return nil
}

// readOutcomes returns outcomes, and the highest version that they wrote of each
// resource.
func readOutcomes(in []*pb.Outcome) (outcomes []queue.Outcome, writes map[string]string, err error) {
	outcomes = make([]queue.Outcome, len(in))
	for i, o := range in {
		var versions []queue.ReadVersion
		if outcomes[i], versions, err = convert.Outcome(o); err != nil {
			return nil, nil, err
		}
		for _, v := range versions {
			if writes == nil {
				writes = map[string]string{}
			}
			if queue.CompareVersions(v.Version, writes[v.Resource]) > 0 {
				writes[v.Resource] = v.Version
			}
		}
	}
	return outcomes, writes, nil
}
