package redisstore

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
)

// The methods in this file pack and unpack the little-endian fields of records and events, as Lua's struct library does.

// writer builds a record or a script's arguments.
type writer []byte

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

func bit(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

var errTruncated = errors.New("redis: a record or result is cut short")

// fieldReader unpacks a script's result, or a record. After the first read past the
// end, all reads give zero and err is set.
type fieldReader struct {
	// now is the queue's time when a script ran.
	now  queue.Time
	rest string
	err  error
}

func (r *fieldReader) take(n int) string {
	if n > len(r.rest) {
		r.rest, r.err = "", errTruncated
		return ""
	}
	s := r.rest[:n]
	r.rest = r.rest[n:]
	return s
}

func (r *fieldReader) fixed(size int) uint64 {
	var b [8]byte
	copy(b[:], r.take(size))
	return binary.LittleEndian.Uint64(b[:])
}

func (r *fieldReader) signed() int { return int(int8(r.fixed(1))) }

func (r *fieldReader) time() queue.Time { return queue.Time(r.fixed(7)) }

func (r *fieldReader) sized(size int) string { return r.take(int(r.fixed(size))) }
