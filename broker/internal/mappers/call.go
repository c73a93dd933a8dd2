package mappers

import (
	"fmt"
	"slices"
	"time"

	"github.com/reconq/reconq/broker/internal/convert"
	"github.com/reconq/reconq/broker/internal/mapping"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/refusal"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	// batchBytes is the size of objects at which a batch takes no further change.
	batchBytes = 1 << 20
	// maxKeysPerChange is how many keys one change can have.
	maxKeysPerChange = 100_000
	// maxKeysHeld is how many keys a call holds until the driver takes them.
	maxKeysHeld = 1_000_000
	// receiptDelay holds a receipt back, so that it does not compete with the delivery of the keys. If the
	// broker dies meanwhile, the worker enqueues the keys again.
	receiptDelay = 20 * time.Millisecond
)

// batchCall is one batch. It implements mapping.Call, and the hub's lock guards it.
type batchCall struct {
	session *mapSession
	id      uint64
	// size is how many changes it has, and answered how many of those have had their last result.
	size, answered int
	progressed     time.Time
	ended          bool

	// results are those that the driver has yet to take, and held is how many keys they have.
	results []mapping.ChangeResult
	held    int
	// partial is what has come for the next change.
	partial mapping.ChangeResult
}

// Send implements mapping.Link.
func (s *mapSession) Send(watch string, changes []mapping.WorkerChange, versions []queue.ReadVersion) mapping.Call {
	batch := &pb.ChangeBatch{ReadVersions: convert.ReadVersions(versions)}
	for size := 0; len(batch.Changes) < len(changes) && size < batchBytes; {
		c := convert.Change(changes[len(batch.Changes)])
		batch.Changes, size = append(batch.Changes, c), size+len(c.GetOld().GetData())+len(c.GetNew().GetData())
	}

	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	c := &batchCall{session: s, size: len(batch.Changes), progressed: time.Now()}
	i := slices.IndexFunc(s.verdicts, func(v watchVerdict) bool { return v.name == watch && v.admitted() })
	if c.ended = !s.maps() || i < 0; !c.ended {
		s.lastID++
		c.id, batch.Id, batch.Watch, s.calls[s.lastID] = s.lastID, s.lastID, uint32(i), c
		s.send(&pb.MapResponse{Batch: batch})
	}
	return c
}

// take applies one of the worker's results.
func (s *mapSession) take(r *pb.MapResult) error {
	c := s.calls[r.GetBatch()]
	switch {
	case c == nil || c.ended:
		return refusal.New(refusal.ErrInvalid, "a result names batch %d, which waits for none", r.GetBatch())
	case int(r.GetChange()) != c.answered:
		return refusal.New(refusal.ErrInvalid, "a result names change %d of batch %d, and %d is next", r.GetChange(), c.id, c.answered)
	case c.held >= maxKeysHeld:
		return refusal.New(refusal.ErrExhausted, "the broker holds %d keys of batch %d that it has not stored, which is the limit", c.held, c.id)
	}
	before := len(c.partial.Keys)
	convert.AddMapResult(&c.partial, r)
	if len(c.partial.Keys) > maxKeysPerChange {
		c.partial.Keys, c.partial.Error = c.partial.Keys[:maxKeysPerChange], fmt.Sprintf("the change has more than %d keys, which is the limit", maxKeysPerChange)
	}
	// Results without a key or an end must not keep a batch alive for ever.
	if !r.GetMore() || len(c.partial.Keys) > before {
		c.progressed = time.Now()
	}
	if !r.GetMore() {
		c.finishChange()
	}
	return nil
}

func (c *batchCall) finishChange() {
	c.results, c.held, c.partial = append(c.results, c.partial), c.held+len(c.partial.Keys), mapping.ChangeResult{}
	c.answered++
	c.ended = c.answered == c.size
}

// stall fails the change that the worker should have answered next.
func (c *batchCall) stall() {
	c.partial.Error, c.partial.Lasting = fmt.Sprintf("the worker gave no result for %v", stallLimit), true
	c.finishChange()
}

// Results implements mapping.Call.
func (c *batchCall) Results() (results []mapping.ChangeResult, ended bool) {
	c.session.hub.mu.Lock()
	defer c.session.hub.mu.Unlock()
	results, c.results, c.held = c.results, nil, 0
	return results, c.ended
}

// Stored implements mapping.Call.
func (c *batchCall) Stored() {
	s := c.session
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	if s.calls[c.id] != c {
		return
	}
	// The keys of a result that was cut short were not taken.
	if delete(s.calls, c.id); len(c.partial.Keys) == 0 {
		if s.stored = append(s.stored, c.id); len(s.stored) == 1 {
			time.AfterFunc(receiptDelay, s.sendReceipts)
		}
	}
	s.endIfConfirmed()
}

func (s *mapSession) sendReceipts() {
	s.hub.mu.Lock()
	defer s.hub.mu.Unlock()
	if len(s.stored) > 0 && s.standing != ended {
		s.send(&pb.MapResponse{})
	}
}

// Dropped implements mapping.Call.
func (c *batchCall) Dropped() {
	c.session.hub.change(func() {
		c.session.end(refusal.New(refusal.ErrUnavailable, "the broker has given up a batch, because its watch was closed"))
	})
}
