package redisstore

import (
	"encoding/binary"
	"errors"
	"math"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
)

// writer packs a script's arguments, as lua/prelude.lua reads them.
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

func (w *writer) texts(list []string) {
	w.count(len(list))
	for _, s := range list {
		w.text(s)
	}
}

func (w *writer) versions(list []queue.ReadVersion) {
	w.count(2 * len(list))
	for _, v := range list {
		w.text(v.Resource)
		w.text(v.Version)
	}
}

func (w *writer) positions(list []queue.Position) {
	w.count(2 * len(list))
	for _, p := range list {
		w.text(p.Source)
		w.text(p.Version)
	}
}

// events writes what lua/events.lua reads.
func (w *writer) events(events []queue.Event) {
	w.count(len(events))
	for i := range events {
		w.text(events[i].Key)
	}
	for i := range events {
		e := &events[i]
		w.duration(e.Quiet)
		w.duration(e.Max)
		w.duration(e.Delay)
		w.fixed(int64(e.Priority), 1)
		w.fixed(int64(e.Backoff), 1)
		w.sized(packCause(e.Key, e.Cause), 2)
	}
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

func (r *reader) count() int { return int(r.number()) }

func (r *reader) bool() bool { return r.number() != 0 }

func (r *reader) text() string { return r.sized(4) }

func (r *reader) term() queue.Term {
	return queue.Term{TTL: time.Duration(r.number()) * time.Microsecond, Last: r.bool()}
}
