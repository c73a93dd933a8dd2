package redisstore

import "github.com/reconq/reconq/broker/internal/queue"

// The flags of a packed record. lua/codec.lua writes them, and describes the rest.
const (
	isFresh = 1 << iota
	readsLive
	_ // The key's position is counted in the turns.
	hasRest
	hasFailure
	hasTimer
	hasNext
	hasLease
	hasWindow
	isReady
	// The rest are set only in format 2.
	_ // The key is in its group's backlog.
	hasGroup
	hasRunGroup
	hasFailingSince
)

// record unpacks the record of a key. An empty one is the zero Record.
func (r *fieldReader) record(key string) queue.Record { return r.unpack(key, r.text()) }

func (r *fieldReader) unpack(key, packed string) queue.Record {
	var rec queue.Record
	in := fieldReader{rest: packed}
	if in.rest == "" {
		return rec
	}
	flags := in.fixed(2)
	rec.Events, rec.Priority = int(in.fixed(4)), in.signed()
	rec.Ready, rec.Fresh, rec.ReadLive = flags&isReady != 0, flags&isFresh != 0, flags&readsLive != 0
	if rec.Ready {
		since := in.time()
		rec.Owed = queue.Window{Due: since, Deadline: since}
		in.take(6) // Its position.
	}
	if flags&hasWindow != 0 {
		rec.Owed = in.window()
	}
	if flags&hasLease != 0 {
		l := &rec.Lease
		l.Token, l.Started, l.Expires, l.Priority, l.Events = in.fixed(7), in.time(), in.time(), in.signed(), int(in.fixed(4))
		bits := in.fixed(1)
		l.Retry, l.Reset = bits&1 != 0, bits&2 != 0
		l.Urgent, l.Holder = in.window(), in.sized(1)
	}
	if flags&hasNext != 0 {
		rec.Next = queue.Next{At: in.time(), Reason: queue.Reason(in.fixed(1)), Priority: in.signed()}
	}
	if flags&hasTimer != 0 {
		rec.Timer = queue.Timer{At: in.time(), Priority: in.signed(), Backoff: queue.Backoff(in.signed())}
	}
	if flags&hasFailure != 0 {
		rec.Failures, rec.ParkedUntil, rec.LastError = int(in.fixed(4)), in.time(), in.sized(2)
	}
	if flags&hasRest != 0 {
		rec.NotBefore, rec.KeepUntil = in.time(), in.time()
	}
	if flags&hasGroup != 0 {
		in.take(1) // Its stamp.
		if rec.Group = in.sized(1); flags&hasLease != 0 {
			rec.Lease.Group = rec.Group
		}
	}
	if flags&hasRunGroup != 0 {
		rec.Lease.Group = in.sized(1)
	}
	if flags&hasFailingSince != 0 {
		rec.FailingSince = in.time()
	}
	rec.Cause = in.cause(key)
	if in.err != nil {
		r.err = in.err
	}
	return rec
}

// interrupt unpacks an entry of lua/interrupts.lua. An empty one is the zero Interrupt.
func interrupt(packed string) queue.Interrupt {
	in := fieldReader{rest: packed}
	in.take(1) // How many runs in a row were superseded.
	return queue.Interrupt{Token: in.fixed(7), Reason: queue.Interruption(in.fixed(1)), Holder: in.sized(1)}
}

func (r *fieldReader) window() queue.Window {
	return queue.Window{Due: r.time(), Deadline: r.time(), Reason: queue.Reason(r.fixed(1))}
}

// sameObject stands for a cause's object when that is the key itself. No key is
// a control character.
const sameObject = "\x00"

// packCause packs the event; then, if any is set, the watch, object and version;
// then any trace; then any writers and paths. A plain Enqueue takes no bytes. Readers ignore whatever follows.
func packCause(key string, c queue.Cause) string {
	if c == (queue.Cause{}) {
		return ""
	}
	var w writer
	w.fixed(int64(c.Event), 1)
	if c != (queue.Cause{Event: c.Event}) {
		if c.Object == key {
			c.Object = sameObject
		}
		w.sized(c.Watch, 2)
		w.sized(c.Object, 2)
		w.sized(c.Version, 2)
	}
	described := c.Writer != "" || c.Overwritten != "" || c.Paths != ""
	if c.Trace != "" || described {
		w.sized(c.Trace, 1)
	}
	if described {
		w.sized(c.Writer, 1)
		w.sized(c.Overwritten, 1)
		w.sized(c.Paths, 2)
	}
	return string(w)
}

func (r *fieldReader) cause(key string) (c queue.Cause) {
	if r.rest != "" {
		c.Event = queue.CauseEvent(r.fixed(1))
	}
	if r.rest != "" {
		c.Watch, c.Object, c.Version = r.sized(2), r.sized(2), r.sized(2)
	}
	if r.rest != "" {
		c.Trace = r.sized(1)
	}
	if r.rest != "" {
		c.Writer, c.Overwritten, c.Paths = r.sized(1), r.sized(1), r.sized(2)
	}
	if c.Object == sameObject {
		c.Object = key
	}
	return c
}
