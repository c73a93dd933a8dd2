package history

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/store"
)

const (
	// A recorder stores at most flushKeys keys in each flushInterval, which bounds what history costs.
	flushKeys, flushInterval = 128, 200 * time.Millisecond
	// flushTimeout also bounds how long a broker that stops goes on storing history.
	flushTimeout = time.Second
)

// Limits are those of a spec. A MaxSize of zero turns history off.
type Limits struct {
	MaxSize    int64
	RunsPerKey int
}

// Recorder adds one broker's runs to one queue's history.
type Recorder struct {
	store store.History
	log   *slog.Logger
	news  chan struct{}

	mu      sync.Mutex
	limits  Limits
	pending pending
	// mustTrim says that the store may have more than the limits allow.
	mustTrim bool
	// failure is why the last flush failed, if it did.
	failure error

	// unstored has the keys that a flush has left for the next. Only Run uses it.
	unstored []*pendingKey
}

// NewRecorder returns a recorder that records nothing until it has limits.
func NewRecorder(s store.History, log *slog.Logger) *Recorder {
	return &Recorder{store: s, log: log, news: make(chan struct{}, 1), pending: newPending()}
}

// SetLimits sets the limits. Call it for each new spec.
func (r *Recorder) SetLimits(l Limits) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.mustTrim = r.mustTrim || l.MaxSize == 0 || l.MaxSize < r.limits.MaxSize; r.mustTrim {
		r.poke()
	}
	r.limits = l
}

func (r *Recorder) poke() {
	select {
	case r.news <- struct{}{}:
	default:
	}
}

// Exchanged records the runs that an exchange has ended and started. It does no I/O.
func (r *Recorder) Exchanged(x *queue.Exchange, answer *queue.Exchanged) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.limits.MaxSize == 0 || len(answer.Settled)+len(answer.Deliveries) == 0 {
		return
	}
	for i, settled := range answer.Settled {
		if settled {
			r.pending.ended(&x.Outcomes[i], answer.Ran[i], answer.Now, r.limits.RunsPerKey)
		}
	}
	for i := range answer.Deliveries {
		r.pending.started(&answer.Deliveries[i], x.Requesters[i], answer.Now, r.limits.RunsPerKey)
	}
	r.poke()
}

// Problem says why history cannot be stored now, or is empty.
func (r *Recorder) Problem() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failure == nil {
		return ""
	}
	return queue.CleanError(r.failure.Error())
}

// Run stores what is recorded until ctx ends, and then as much of the rest as it quickly can.
func (r *Recorder) Run(ctx context.Context) {
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-r.news:
		}
		select {
		case <-ctx.Done():
		case <-time.After(flushInterval):
			if more, _ := r.flush(ctx, flushKeys); more {
				r.poke()
			}
		}
	}
	deadline := time.Now().Add(flushTimeout)
	for more, stored := true, true; more && stored && time.Now().Before(deadline); {
		more, stored = r.flush(ctx, queue.BatchSize)
	}
}

// flush stores up to n keys, and reports whether anything is left and whether the store has answered.
func (r *Recorder) flush(ctx context.Context, n int) (more, answered bool) {
	r.mu.Lock()
	keys := append(r.unstored, r.pending.take(max(0, n-len(r.unstored)))...)
	limits, skipped, trims := r.limits, r.pending.skipped, r.mustTrim
	r.pending.skipped, r.mustTrim = 0, false
	r.mu.Unlock()
	if len(keys) == 0 && skipped == 0 && !trims {
		return false, true
	}

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
	defer cancel()
	var err error
	r.unstored, err = r.write(ctx, keys, limits, skipped)
	failure := err
	if errors.Is(err, queue.ErrOutOfMemory) {
		for _, k := range keys {
			skipped += int64(k.starts)
		}
		r.unstored, err = r.write(ctx, nil, limits, skipped)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	if failure != nil && r.failure == nil {
		r.log.Warn("cannot store the history of runs", "error", failure)
	}
	if r.failure = failure; err != nil {
		r.pending.skipped, r.mustTrim = r.pending.skipped+skipped, r.mustTrim || trims
	}
	return len(r.unstored)+len(r.pending.line) > 0 || r.pending.skipped > 0 || r.mustTrim, err == nil
}

// write stores the keys' runs, and returns the keys that it did not store. After an error that is all of
// them. Otherwise it is those that another broker wrote at the same time.
func (r *Recorder) write(ctx context.Context, keys []*pendingKey, limits Limits, skipped int64) ([]*pendingKey, error) {
	w := queue.HistoryWrite{Skipped: skipped, MaxSize: limits.MaxSize}
	if len(keys) > 0 && limits.MaxSize > 0 {
		var err error
		if w.Updates, err = r.merge(ctx, keys, limits); err != nil {
			return keys, err
		}
	}
	stale, err := r.store.WriteHistory(ctx, w)
	if err != nil {
		return keys, err
	}
	return slices.DeleteFunc(keys, func(k *pendingKey) bool { return !slices.Contains(stale, k.name) }), nil
}

// merge adds the keys' runs to their stored histories. keys can have a key twice, if an earlier flush left it over.
func (r *Recorder) merge(ctx context.Context, keys []*pendingKey, limits Limits) ([]queue.HistoryUpdate, error) {
	var names []string
	byName := make(map[string][]*pendingKey, len(keys))
	for _, k := range keys {
		if byName[k.name] = append(byName[k.name], k); len(byName[k.name]) == 1 {
			names = append(names, k.name)
		}
	}
	page, err := r.store.ReadHistory(ctx, names)
	if err != nil {
		return nil, err
	}
	updates := make([]queue.HistoryUpdate, len(page.Entries))
	for i, old := range page.Entries {
		k := decode(old.Data)
		for _, seen := range byName[old.Key] {
			k.add(seen, limits.RunsPerKey)
		}
		// Text that is not UTF-8 is the only error, and gives an entry that the next run replaces.
		data, _ := proto.Marshal(k.Key)
		// One key must not take the room of all others.
		for int64(len(data)) > limits.MaxSize/8 && len(k.Entries) > 1 {
			k.Entries = k.Entries[len(k.Entries)/2:]
			data, _ = proto.Marshal(k.Key)
		}
		_, _, loopsUntil := k.sample().pattern()
		updates[i] = queue.HistoryUpdate{
			HistoryEntry: queue.HistoryEntry{Key: old.Key, Revision: rand.Uint32() | 1, Data: string(data)},
			Replaces:     old.Revision, Heat: k.heat(page.Now), LoopsUntil: loopsUntil,
		}
	}
	return updates, nil
}
