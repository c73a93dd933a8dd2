package redisstore

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/queue"
)

// The methods in this file write a script's arguments and read its result. lua/wire.lua is the other end.

// The MessagePack tags that they use.
const (
	tagFalse     = 0xc2
	tagUint8     = 0xcc
	tagUint64    = 0xcf
	tagInt8      = 0xd0
	tagInt64     = 0xd3
	tagStr8      = 0xd9
	tagStr16     = 0xda
	tagStr32     = 0xdb
	tagArray16   = 0xdc
	tagArray32   = 0xdd
	firstTagless = 0xe0 // From here on, a byte is a negative number.
)

func (w *writer) number(n int64) { *w = binary.BigEndian.AppendUint64(append(*w, tagInt64), uint64(n)) }

func (w *writer) count(n int) { w.number(int64(n)) }

func (w *writer) bool(b bool) { w.number(bit(b)) }

func (w *writer) text(s string) {
	if len(s) <= math.MaxUint8 {
		*w = append(append(*w, tagStr8, byte(len(s))), s...)
		return
	}
	w.packed(func() { *w = append(*w, s...) })
}

// packed writes a string whose bytes are whatever content appends.
func (w *writer) packed(content func()) {
	*w = append(*w, tagStr32, 0, 0, 0, 0)
	start := len(*w)
	content()
	binary.BigEndian.PutUint32((*w)[start-4:], uint32(len(*w)-start))
}

func (w *writer) list(n int, item func(i int)) {
	*w = binary.BigEndian.AppendUint32(append(*w, tagArray32), uint32(n))
	for i := range n {
		item(i)
	}
}

// token writes a lease's token. Lua would round one of 2^53 or more, and might mistake it for another, so such
// a token is written as zero, which no lease has.
func (w *writer) token(token uint64) {
	if token >= 1<<53 {
		token = 0
	}
	w.number(int64(token))
}

func (w *writer) texts(list []string) { w.list(len(list), func(i int) { w.text(list[i]) }) }

func (w *writer) versions(list []queue.ReadVersion) {
	w.list(2*len(list), func(i int) { w.text([]string{list[i/2].Resource, list[i/2].Version}[i%2]) })
}

func (w *writer) positions(list []checkpoint.Position) {
	w.list(2*len(list), func(i int) { w.text([]string{list[i/2].Source, list[i/2].Version}[i%2]) })
}

// The flags of a packed event.
const (
	hasEventGroup = 1 << iota
	interrupts
)

// events writes what lua/events.lua reads.
func (w *writer) events(events []queue.Event) {
	w.list(len(events), func(i int) { w.text(events[i].Key) })
	var previous []byte
	w.list(len(events), func(i int) {
		start := len(*w)
		w.packed(func() { w.event(&events[i]) })
		if string((*w)[start:]) == string(previous) {
			*w = append((*w)[:start], tagFalse)
		} else {
			previous = (*w)[start:]
		}
	})
	w.count(distinct(len(events), func(i int) string { return events[i].Key }))
}

func (w *writer) event(e *queue.Event) {
	w.duration(e.Quiet)
	w.duration(e.Max)
	w.duration(e.Delay)
	w.fixed(int64(e.Priority), 1)
	w.fixed(int64(e.Backoff), 1)
	w.fixed(bit(e.HasGroup)*hasEventGroup+bit(e.Interrupt)*interrupts, 1)
	w.sized(e.Group, 1)
	w.sized(packCause(e.Key, e.Cause), 2)
}

// distinct returns how many of n keys come before the first that repeats another.
func distinct(n int, key func(i int) string) int {
	seen := make(map[string]struct{}, n)
	for i := range n {
		if seen[key(i)] = struct{}{}; len(seen) == i {
			return i
		}
	}
	return n
}

func (r *fieldReader) number() int64 {
	switch tag := r.fixed(1); {
	case tag <= math.MaxInt8 || tag >= firstTagless:
		return int64(int8(tag))
	case tagUint8 <= tag && tag <= tagUint64:
		return r.bigEndian(1 << (tag - tagUint8))
	case tagInt8 <= tag && tag <= tagInt64:
		unused := 64 - 8<<(tag-tagInt8)
		return r.bigEndian(1<<(tag-tagInt8)) << unused >> unused
	}
	r.rest, r.err = "", errTruncated
	return 0
}

func (r *fieldReader) duration() time.Duration { return time.Duration(r.number()) * time.Microsecond }

func (r *fieldReader) count() int { return int(r.number()) }

func (r *fieldReader) bool() bool { return r.number() != 0 }

func (r *fieldReader) text() string { return r.take(r.length()) }

func (r *fieldReader) texts() []string {
	n := r.length()
	list := make([]string, min(n, len(r.rest)))
	for i := range list {
		list[i] = r.text()
	}
	return list
}

// ages reads a list of microseconds. A negative number, from a clock that stepped back, gives zero.
func (r *fieldReader) ages() []time.Duration {
	n := r.length()
	list := make([]time.Duration, min(n, len(r.rest)))
	for i := range list {
		list[i] = max(0, r.duration())
	}
	return list
}

// length reads the head of a list or a text.
func (r *fieldReader) length() int {
	var size int
	switch tag := r.fixed(1); tag {
	case tagStr8:
		size = 1
	case tagStr16, tagArray16:
		size = 2
	case tagStr32, tagArray32:
		size = 4
	default:
		// A short one's length is in its tag: 1001xxxx for an array, 101xxxxx for a string.
		return int(tag & (0x0f | tag&0x20>>1))
	}
	return int(r.bigEndian(size))
}

func (r *fieldReader) bigEndian(size int) (n int64) {
	for _, b := range []byte(r.take(size)) {
		n = n<<8 | int64(b)
	}
	return n
}

func (r *fieldReader) term() queue.Term {
	return queue.Term{TTL: r.duration(), Last: r.bool()}
}
