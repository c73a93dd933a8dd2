package memstore

import (
	"encoding/binary"
	"strings"

	"github.com/reconq/reconq/broker/internal/queue"
)

// orderBytes is the length of the band, time and position between the group and the key in a backlog's cursor.
const orderBytes = 2 + 7 + 6

// backlogCursor orders a backlogged key by its group, its band, since when it is ready, and its position.
func backlogCursor(key string, e *entry) queue.Cursor {
	since, position := binary.BigEndian.AppendUint64(nil, uint64(e.Owed.Due)), binary.BigEndian.AppendUint64(nil, uint64(e.position))
	c := backlogStart(e.Group, e.Band())
	c.Key += string(since[1:]) + string(position[2:]) + key
	return c
}

func backlogStart(group string, band queue.Band) queue.Cursor {
	return queue.Cursor{Score: queue.BacklogScore, Key: group + "\x00" + string(binary.BigEndian.AppendUint16(nil, uint16(band)))}
}

// keyAt returns the key that a member of any of the sorted sets of keys stands for.
func keyAt(c queue.Cursor) string {
	if c.Score != queue.BacklogScore {
		return c.Key
	}
	_, rest, _ := strings.Cut(c.Key, "\x00")
	return rest[orderBytes:]
}

func countReady(g *queue.Group, e *entry, n int) {
	if b := g.Band(e.Band()); e.backlogged {
		b.Backlog += n
	} else {
		b.Offered += n
	}
}

// refill moves keys out of the backlog, until each group that this step has used offers as many keys as it
// could start. One step moves at most BatchSize keys. A group that needs more gets a wake time of now.
func (q *state) refill() {
	for i := 0; i < len(q.touched); i++ {
		g := q.touched[i]
		allowed := g.Allows(&q.spec.Policy, q.now)
		var promoting []queue.Cursor
		for _, b := range g.Bands {
			n := min(b.Shortfall(allowed), queue.BatchSize-q.promoted)
			promoting, q.promoted = append(promoting, from(q.backlog, backlogStart(g.Name, b.Band), n)...), q.promoted+n
		}
		for _, c := range promoting {
			q.updateAndMove(keyAt(c), func(*queue.Record) destination { return toOffered })
		}
	}
}
