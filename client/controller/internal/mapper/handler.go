package mapper

import (
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"sync"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// A broker ends a stream whose batch has had no result for five seconds, so one change has to
// fit in less than that.
const (
	// callLimit is how long the handlers of one change are waited for. Once one has taken longer,
	// the rest of the batch gets shortCallLimit for each call.
	callLimit, shortCallLimit = 2 * time.Second, 100 * time.Millisecond
	// turnLimit is how long a change waits while its handlers are busy with other watches.
	turnLimit = 2 * time.Second
)

// These errors are shown to anyone who can view the queue, so none quotes an object or the value of a panic.
var (
	errSlow         = errors.New("the handler has not returned in time, and is left running")
	errStillRunning = errors.New("the handler is still running for a change of this object")
	errTooManyLate  = fmt.Errorf("%d calls of the handler have not returned, which is the limit", maxRunningLate)
	errBusy         = errors.New("the handler is busy with the changes of other watches")
	errPanic        = errors.New("the handler panicked; the worker's log has the stack")
	errDecode       = errors.New("the object cannot be decoded; the worker's log says why")
)

func errorText(err error) string { return strings.ToValidUTF8(fmt.Sprintf("%.256s", err), "?") }

// Bind returns a source's predicates and handler, with a queue that passes each key to add.
type Bind func(add func(*pb.MappedKey)) toolscache.ResourceEventHandler

// Handler is one of a controller's sources. Its calls do not overlap, except with those
// that have been left running.
type Handler struct {
	mapper *Mapper
	kind   string
	bind   Bind
	// turn holds a value while a call is being waited for.
	turn chan struct{}
	late lateCalls
}

// NewHandler returns a handler for changes of one kind, to pass to [Mapper.Declare].
func (m *Mapper) NewHandler(kind string, bind Bind) *Handler {
	h := &Handler{mapper: m, kind: kind, bind: bind, turn: make(chan struct{}, 1)}
	h.late.forward = h.forward
	return h
}

func (h *Handler) forward(keys ...*pb.MappedKey) {
	for _, key := range keys {
		h.mapper.Forward(h.kind, key)
	}
}

// budget is the time that one change has left.
type budget struct{ turn, call time.Duration }

// changeOutcome is what one handler made of one change. With an error, keys may be missing.
type changeOutcome struct {
	keys []*pb.MappedKey
	err  error
}

// handle calls the handler, and waits for it as long as the budget allows.
func (h *Handler) handle(change *pb.Change, decode Decode, left *budget) changeOutcome {
	if !h.takeTurn(left) {
		return changeOutcome{err: errBusy}
	}
	defer func() { <-h.turn }()
	if o, known := h.late.answer(change); known {
		return o
	}

	c := &handlerCall{handler: h, done: make(chan struct{})}
	start, limit := time.Now(), time.NewTimer(max(left.call, shortCallLimit))
	defer limit.Stop()
	defer func() { left.call -= time.Since(start) }()
	go c.run(change, decode)
	select {
	case <-c.done:
		return c.outcome()
	case <-limit.C:
		h.mapper.Logger.Error(errSlow, "An event handler is slow; its change will come again", "kind", h.kind, "object", c.objectName())
		keys := c.outcome().keys
		h.late.add(change, c)
		return changeOutcome{keys, errSlow}
	}
}

func (h *Handler) takeTurn(left *budget) bool {
	select {
	case h.turn <- struct{}{}:
		return true
	default:
	}
	start := time.Now()
	defer func() { left.turn -= time.Since(start) }()
	select {
	case h.turn <- struct{}{}:
		return true
	case <-time.After(left.turn):
		return false
	}
}

// handlerCall is one call of an event handler. Each call collects its own keys, so a key that is added
// after the handler has returned is never attributed to another change.
type handlerCall struct {
	handler *Handler
	// done is closed when the handler has returned.
	done chan struct{}

	mu sync.Mutex
	// object is the changed object's key, once that is decoded.
	object   string
	keys     []*pb.MappedKey
	err      error
	returned bool
}

func (c *handlerCall) run(change *pb.Change, decode Decode) {
	m, err := c.handler.mapper, errPanic
	defer func() {
		if value := recover(); value != nil {
			m.Logger.Error(fmt.Errorf("panic: %v", value), "An event handler panicked; its change will come again",
				"kind", c.handler.kind, "object", c.objectName(), "stack", string(debug.Stack()))
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.err, c.returned = err, true
		close(c.done)
	}()
	defer m.Reads.BeginCall()()
	// Map functions usually ignore read errors, because a stock cache has none. So count failed reads here.
	before, _ := m.Reads.Failures()
	err = c.deliver(change, decode)
	if after, last := m.Reads.Failures(); err == nil && after != before {
		err = fmt.Errorf("a read failed while the handler ran: %w", last)
	}
}

func (c *handlerCall) deliver(change *pb.Change, decode Decode) error {
	var states [2]client.Object
	var name string
	for i, encoded := range []*pb.Object{change.GetOld(), change.GetNew()} {
		if encoded == nil {
			continue
		}
		var err error
		if states[i], err = decode(encoded); err != nil {
			c.handler.mapper.Logger.Error(err, "Cannot decode a changed object; its change will come again", "kind", c.handler.kind)
			return errDecode
		}
		name = toolscache.MetaObjectToName(states[i]).String()
	}
	if c.handler.late.hasObject(name) {
		return errStillRunning
	}
	c.mu.Lock()
	c.object = name
	c.mu.Unlock()

	switch h, old, latest := c.handler.bind(c.add), states[0], states[1]; {
	case old == nil:
		h.OnAdd(latest, change.GetListed())
	case latest != nil:
		h.OnUpdate(old, latest)
	case change.GetListed():
		h.OnDelete(toolscache.DeletedFinalStateUnknown{Key: name, Obj: old})
	default:
		h.OnDelete(old)
	}
	return nil
}

func (c *handlerCall) add(key *pb.MappedKey) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.returned {
		c.handler.forward(key)
	} else {
		c.keys = append(c.keys, key)
	}
}

// outcome returns the keys so far, and the error if the call has returned one.
func (c *handlerCall) outcome() changeOutcome {
	c.mu.Lock()
	defer c.mu.Unlock()
	return changeOutcome{c.keys, c.err}
}

func (c *handlerCall) objectName() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.object
}
