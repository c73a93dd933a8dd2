package redisstore

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/reconq/reconq/broker/internal/queue"
)

func (q *handle) Maintain(ctx context.Context) (queue.Upkeep, error) {
	var w writer
	w.number(bit(q.store.fullness.isFull()) * fullPeriod.Microseconds())
	r, err := q.run(ctx, q.store.scripts.maintain, w)
	upkeep := r.upkeep()
	unread, started := r.text(), r.number()
	if err = cmp.Or(err, r.err); err == nil && unread != "" {
		err = q.visitWhole(ctx, unread, started)
	}
	if upkeep.Reindexing {
		q.store.hints.Send(q.name)
	}
	return upkeep, err
}

// visitWhole replaces HSCAN, which the minimal ACL does not allow. It reads the whole hash in one call, however
// large it is.
func (q *handle) visitWhole(ctx context.Context, suffix string, started int64) error {
	q.store.log.Warn("Redis forbids HSCAN, so the repair reads a whole hash at once; allow it for repairs in small steps", "queue", q.name)
	all, err := q.store.client.HGetAll(ctx, q.base+suffix).Result()
	fields := slices.Collect(maps.Keys(all))
	for last := false; err == nil && !last; {
		n := min(len(fields), queue.BatchSize)
		last = n == len(fields)
		var w writer
		w.number(started)
		w.text(suffix)
		w.texts(fields[:n])
		w.bool(last)
		if _, err := q.run(ctx, q.store.scripts.visitFields, w); err != nil {
			return err
		}
		fields = fields[n:]
	}
	return explain(err)
}

func (r *fieldReader) upkeep() queue.Upkeep {
	u := queue.Upkeep{Reindexing: r.bool(), FormatWait: r.duration(), Loss: queue.Loss{Count: r.number(), At: queue.Time(r.number())}}
	for pair := range slices.Chunk(r.texts(), 2) {
		if u.Loss.Parts == nil {
			u.Loss.Parts = map[string]int{}
		}
		u.Loss.Parts[pair[0]], _ = strconv.Atoi(pair[1]) // The script has written a number.
	}
	return u
}
