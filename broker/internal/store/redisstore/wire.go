package redisstore

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"time"

	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/queue"
)

// writer packs a script's arguments, as lua/wire.lua reads them.
type writer []byte

func (w *writer) number(n int64) {
	*w = binary.LittleEndian.AppendUint64(*w, math.Float64bits(float64(n)))
}

func (w *writer) count(n int) { w.number(int64(n)) }

func (w *writer) bool(b bool) { w.number(bit(b)) }

// fixed writes the low size bytes of n.
func (w *writer) fixed(n int64, size int) {
	*w = binary.LittleEndian.AppendUint64(*w, uint64(n))
	*w = (*w)[:len(*w)-8+size]
}

func (w *writer) duration(d time.Duration) { w.fixed(d.Microseconds(), 7) }

// sized writes s after a length of size bytes.
func (w *writer) sized(s string, size int) {
	w.fixed(int64(len(s)), size)
	*w = append(*w, s...)
}

func (w *writer) text(s string) { w.sized(s, 4) }

// The MessagePack tags that lists use.
const (
	tagUint8   = 0xcc
	tagUint64  = 0xcf
	tagInt8    = 0xd0
	tagInt64   = 0xd3
	tagStr8    = 0xd9
	tagStr16   = 0xda
	tagStr32   = 0xdb
	tagArray16 = 0xdc
	tagArray32 = 0xdd
)

// list writes a text that is a MessagePack array, whose items are written by item.
func (w *writer) list(n int, item func(i int)) {
	w.fixed(0, 4)
	start := len(*w)
	*w = binary.BigEndian.AppendUint32(append(*w, tagArray32), uint32(n))
	for i := range n {
		item(i)
	}
	binary.LittleEndian.PutUint32((*w)[start-4:], uint32(len(*w)-start))
}

// packed writes an item of a list: a string of whatever content writes.
func (w *writer) packed(content func()) {
	*w = append(*w, tagStr32, 0, 0, 0, 0)
	start := len(*w)
	content()
	binary.BigEndian.PutUint32((*w)[start-4:], uint32(len(*w)-start))
}

func (w *writer) item(s string) { w.packed(func() { *w = append(*w, s...) }) }

// token writes an item of a list. One that Lua would round, and so might take for
// another, becomes zero, which no lease has.
func (w *writer) token(token uint64) {
	if token >= 1<<53 {
		token = 0
	}
	*w = binary.BigEndian.AppendUint64(append(*w, tagUint64), token)
}

func (w *writer) texts(list []string) { w.list(len(list), func(i int) { w.item(list[i]) }) }

func (w *writer) versions(list []queue.ReadVersion) {
	w.list(2*len(list), func(i int) { w.item([]string{list[i/2].Resource, list[i/2].Version}[i%2]) })
}

func (w *writer) positions(list []checkpoint.Position) {
	w.list(2*len(list), func(i int) { w.item([]string{list[i/2].Source, list[i/2].Version}[i%2]) })
}

// The flags of a packed event.
const (
	hasEventGroup = 1 << iota
	interrupts
)

// events writes what lua/events.lua reads.
func (w *writer) events(events []queue.Event) {
	w.list(len(events), func(i int) { w.item(events[i].Key) })
	w.list(len(events), func(i int) {
		e := &events[i]
		w.packed(func() {
			w.duration(e.Quiet)
			w.duration(e.Max)
			w.duration(e.Delay)
			w.fixed(int64(e.Priority), 1)
			w.fixed(int64(e.Backoff), 1)
			w.fixed(bit(e.HasGroup)*hasEventGroup+bit(e.Interrupt)*interrupts, 1)
			w.sized(e.Group, 1)
			w.sized(packCause(e.Key, e.Cause), 2)
		})
	})
}

func bit(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

var errTruncated = errors.New("redis: a record or result is cut short")

// reader unpacks a script's result, or a record. After the first read past the
// end, all reads give zero and err is set.
type reader struct {
	// now is the queue's time when a script ran.
	now  queue.Time
	rest string
	err  error
}

func (r *reader) take(n int) string {
	if n > len(r.rest) {
		r.rest, r.err = "", errTruncated
		return ""
	}
	s := r.rest[:n]
	r.rest = r.rest[n:]
	return s
}

func (r *reader) fixed(size int) uint64 {
	var b [8]byte
	copy(b[:], r.take(size))
	return binary.LittleEndian.Uint64(b[:])
}

func (r *reader) signed() int { return int(int8(r.fixed(1))) }

func (r *reader) time() queue.Time { return queue.Time(r.fixed(7)) }

func (r *reader) sized(size int) string { return r.take(int(r.fixed(size))) }

func (r *reader) number() int64 { return int64(math.Float64frombits(r.fixed(8))) }

func (r *reader) duration() time.Duration { return time.Duration(r.number()) * time.Microsecond }

func (r *reader) count() int { return int(r.number()) }

func (r *reader) bool() bool { return r.number() != 0 }

func (r *reader) text() string { return r.sized(4) }

// texts reads a text that is a MessagePack array of strings.
func (r *reader) texts() []string {
	in := reader{rest: r.text()}
	n := in.length()
	list := make([]string, min(n, len(in.rest)))
	for i := range list {
		list[i] = in.take(in.length())
	}
	r.err = cmp.Or(r.err, in.err)
	return list
}

// durations reads a text that is a MessagePack array of microseconds. A negative
// number, from a clock that stepped back, gives zero.
func (r *reader) durations() []time.Duration {
	in := reader{rest: r.text()}
	n := in.length()
	list := make([]time.Duration, min(n, len(in.rest)))
	for i := range list {
		switch tag := in.fixed(1); {
		case tag <= math.MaxInt8:
			list[i] = time.Duration(tag) * time.Microsecond
		case tagUint8 <= tag && tag <= tagUint64:
			list[i] = time.Duration(in.bigEndian(1<<(tag-tagUint8))) * time.Microsecond
		case tagInt8 <= tag && tag <= tagInt64:
			in.take(1 << (tag - tagInt8))
		}
	}
	r.err = cmp.Or(r.err, in.err)
	return list
}

// length reads the head of a MessagePack array or string.
func (r *reader) length() int {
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

func (r *reader) bigEndian(size int) (n int64) {
	for _, b := range []byte(r.take(size)) {
		n = n<<8 | int64(b)
	}
	return n
}

func (r *reader) term() queue.Term {
	return queue.Term{TTL: r.duration(), Last: r.bool()}
}
