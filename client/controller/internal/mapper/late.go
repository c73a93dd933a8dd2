package mapper

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"sync"
	"time"

	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	// maxRunningLate is how many calls of one handler can be left running.
	maxRunningLate = 256
	// maxKept is how many finished calls of one handler wait for their change to come again, and
	// keepFor is for how long. A broker retries at most that many changes, each at least every 30s.
	maxKept = 1024
	keepFor = 2 * time.Minute
)

// lateCalls holds the calls of one handler that timed out and were left running. The broker sends their
// changes again and then gets the saved outcome, so a handler that is merely slow succeeds in the end. If
// the change goes to another worker instead, the keys are forwarded.
type lateCalls struct {
	forward func(...*pb.MappedKey)

	mu sync.Mutex
	// running are the calls that have not returned. kept are those that have, oldest first.
	running, kept []*lateCall
	// closed is closed to end the goroutines that wait for a call. It is created with the first of them.
	closed  chan struct{}
	waiting sync.WaitGroup
}

type lateCall struct {
	*handlerCall
	change fingerprint
	// taken is closed when the call leaves kept.
	taken chan struct{}
}

type fingerprint [sha256.Size]byte

func fingerprintOf(c *pb.Change) fingerprint {
	return sha256.Sum256(fmt.Appendf(nil, "%x %x %t", sha256.Sum256(c.GetOld().GetData()), sha256.Sum256(c.GetNew().GetData()), c.GetListed()))
}

func (l *lateCalls) add(change *pb.Change, c *handlerCall) {
	late := &lateCall{handlerCall: c, change: fingerprintOf(change), taken: make(chan struct{})}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed == nil {
		l.closed = make(chan struct{})
	}
	l.running = append(l.running, late)
	closed := l.closed
	l.waiting.Go(func() { l.follow(late, closed) })
}

// follow waits for a late call to return, and keeps its outcome. If the change does not come again in
// time, it forwards the keys.
func (l *lateCalls) follow(c *lateCall, closed <-chan struct{}) {
	select {
	case <-c.done:
	case <-closed:
	}
	l.mu.Lock()
	l.running = slices.DeleteFunc(l.running, func(other *lateCall) bool { return other == c })
	if l.kept = append(l.kept, c); len(l.kept) > maxKept {
		l.forward(l.take(0).keys...)
	}
	l.mu.Unlock()

	select {
	case <-c.taken:
	case <-closed:
	case <-time.After(keepFor):
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if i := slices.Index(l.kept, c); i >= 0 {
		l.forward(l.take(i).keys...)
	}
}

// take removes the ith kept call, and returns its outcome. The caller must hold l.mu.
func (l *lateCalls) take(i int) changeOutcome {
	c := l.kept[i]
	l.kept = slices.Delete(l.kept, i, i+1)
	close(c.taken)
	return c.outcome()
}

// answer returns an outcome if the handler must not be called for this change now: a late call has already
// handled it or is still running, or too many calls are running.
func (l *lateCalls) answer(change *pb.Change) (o changeOutcome, known bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.running)+len(l.kept) == 0 {
		return changeOutcome{}, false
	}
	id := fingerprintOf(change)
	same := func(c *lateCall) bool { return c.change == id }
	switch i := slices.IndexFunc(l.kept, same); {
	case i >= 0 && l.kept[i].outcome().err == nil:
		// Another handler may still fail the change, so this stays until settle.
		return l.kept[i].outcome(), true
	case i >= 0:
		return l.take(i), true
	case slices.ContainsFunc(l.running, same):
		return changeOutcome{err: errStillRunning}, true
	case len(l.running) >= maxRunningLate:
		return changeOutcome{err: errTooManyLate}, true
	}
	return changeOutcome{}, false
}

// settle forgets the outcome of a change on which every handler has succeeded.
func (l *lateCalls) settle(change *pb.Change) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.kept) == 0 {
		return
	}
	id := fingerprintOf(change)
	if i := slices.IndexFunc(l.kept, func(c *lateCall) bool { return c.change == id }); i >= 0 {
		l.take(i)
	}
}

// hasObject reports whether a call for some change of an object is still running.
func (l *lateCalls) hasObject(name string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.ContainsFunc(l.running, func(c *lateCall) bool { return c.objectName() == name })
}

// close forwards the keys that the calls have produced so far. add must not be called afterwards.
func (l *lateCalls) close() {
	if l.closed != nil {
		close(l.closed)
		l.waiting.Wait()
		l.closed = nil
	}
}
