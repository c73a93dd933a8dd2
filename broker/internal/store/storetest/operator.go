package storetest

import (
	"cmp"
	"context"
	"strconv"
	"strings"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/store"
)

// operate retries or drops keys, and answers with the states that they were in.
func operate(call func(store.Queue, context.Context, []string) ([]queue.State, error)) func(*runner) (phrase, error) {
	return func(r *runner) (phrase, error) {
		states, err := call(r.q, r.t.Context(), r.words())
		var words []string
		for _, s := range states {
			words = append(words, s.String())
		}
		return say(words...), err
	}
}

func (r *runner) purge() (phrase, error) {
	n, err := r.q.Purge(r.t.Context())
	return say(strconv.Itoa(n)), err
}

func setPaused(paused bool) func(*runner) (phrase, error) {
	return func(r *runner) (phrase, error) { return say("ok"), r.q.SetPaused(r.t.Context(), paused) }
}

// get answers with a key's state, or "unknown" if the store has no record of it.
// In the error, underscores stand for spaces.
func (r *runner) get() (phrase, error) {
	record, now, err := r.q.Get(r.t.Context(), r.word())
	if record == (queue.Record{}) {
		return say("unknown"), err
	}
	p := say(record.State().String()).with("at", sinceEpoch(now)).with("failures", record.Failures).
		with("error", strings.ReplaceAll(record.LastError, " ", "_")).with("until", sinceEpoch(record.ParkedUntil)).
		with("holder", record.Lease.Holder).with("expires", sinceEpoch(record.Lease.Expires)).
		with("group", record.Group).with("interruption", record.Lease.Interruption).with("failingSince", sinceEpoch(record.FailingSince))
	if record.State() != queue.Waiting {
		return p.with("priority", record.Priority), err
	}
	next := record.Upcoming()
	return p.with("reason", next.Reason).with("due", sinceEpoch(next.At)).with("priority", next.Priority), err
}

// list answers with a page of the keys in a state. With more=true it continues the
// last listing.
func (r *runner) list() (phrase, error) {
	state := map[string]queue.State{"waiting": queue.Waiting, "ready": queue.Ready, "leased": queue.Leased, "parked": queue.Parked}[r.word()]
	if !r.flag("more") {
		r.cursor = queue.Cursor{}
	}
	page, err := r.q.List(r.t.Context(), state, r.cursor, cmp.Or(r.number("limit"), queue.BatchSize))
	var keys []string
	for _, e := range page.Entries {
		if e.Record.State() != state {
			r.fail("listed %s, which is %v", e.Key, e.Record.State())
		}
		keys, r.cursor = append(keys, e.Key), e.Cursor
	}
	return say(keys...).with("at", sinceEpoch(page.Now)), err
}

func (r *runner) stats() (phrase, error) {
	s, err := r.q.Stats(r.t.Context())
	return say("ok").with("waiting", s.Waiting).with("ready", s.Ready).with("leased", s.Leased).with("parked", s.Parked).
		with("retrying", s.Retrying).with("records", s.Records).with("oldest", sinceEpoch(s.OldestReady)).
		with("backlog", s.Backlog).with("held", s.Groups[queue.GroupHeld]).with("broken", s.Groups[queue.GroupBroken]).with("limited", s.Groups[queue.GroupLimited]).
		with("paused", s.Paused).with("resyncing", s.Resyncing).with("at", sinceEpoch(s.Now)).
		with("events", s.Totals.Events).with("merged", s.Totals.Merged).with("leases", s.Totals.Leases).
		with("acks", s.Totals.Acks).with("nacks", s.Totals.Nacks).with("releases", s.Totals.Releases).
		with("expiries", s.Totals.Expiries).with("looping", s.History.Looping).with("skipped", s.History.Skipped), err
}

// maintain calls Maintain until the store has nothing left to do.
func (r *runner) maintain() (phrase, error) {
	for {
		if upkeep, err := r.q.Maintain(r.t.Context()); err != nil || !upkeep.Reindexing {
			return say("ok").with("losses", upkeep.Loss.Count), err
		}
	}
}

// interrupts answers with the runs that are asked to stop, as "key:reason", if there is a request
// that it has not answered with before.
func (r *runner) interrupts() (phrase, error) {
	x, err := r.q.Exchange(r.t.Context(), queue.Exchange{InterruptsSeen: r.interruptMark})
	r.interruptMark = x.InterruptMark
	var words []string
	for _, i := range x.Interrupts {
		if words = append(words, i.Key+":"+i.Reason.String()); i.Token != r.tokenOf(i.Key, 0) || i.Holder != "worker" {
			r.fail("%+v is not for the key's latest lease", i)
		}
	}
	return say(words...), err
}
