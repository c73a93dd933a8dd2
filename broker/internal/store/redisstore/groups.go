package redisstore

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
)

func (q *handle) Regroup(ctx context.Context, members []queue.Membership) error {
	var w writer
	w.list(len(members), func(i int) { w.text(members[i].Key) })
	w.list(len(members), func(i int) { w.text(members[i].Group) })
	_, err := q.change(ctx, q.store.scripts.regroup, w)
	return err
}

func (q *handle) Hold(ctx context.Context, name string, d time.Duration, reason string) (queue.GroupPage, error) {
	var w writer
	w.text(name)
	w.number(d.Microseconds())
	w.text(reason)
	r, err := q.change(ctx, q.store.scripts.hold, w)
	page := queue.GroupPage{Groups: []queue.NamedGroup{r.group(name, r.text()), r.group(name, r.text())}, Now: r.now}
	return page, cmp.Or(err, r.err)
}

func (q *handle) ListGroups(ctx context.Context, limit int, names []string) (queue.GroupPage, error) {
	var w writer
	w.count(limit)
	w.texts(names)
	r, err := q.run(ctx, q.store.scripts.listGroups, w)
	page := queue.GroupPage{Now: r.now}
	for pair := range slices.Chunk(r.texts(), 2) {
		page.Groups = append(page.Groups, r.group(pair[0], pair[1]))
	}
	return page, cmp.Or(err, r.err)
}

// group unpacks what lua/group_codec.lua writes. An empty record is the zero Group.
func (r *fieldReader) group(name, packed string) queue.NamedGroup {
	g, in := queue.NamedGroup{Name: name}, fieldReader{rest: packed}
	if packed == "" {
		return g
	}
	in.take(1) // Its stamp.
	g.Keys, g.Leased = int(in.fixed(4)), int(in.fixed(4))
	for range in.fixed(2) {
		g.Bands = append(g.Bands, queue.GroupBand{Band: queue.Band(in.fixed(2)), Offered: int(in.fixed(4)), Backlog: int(in.fixed(4))})
	}
	if in.rest != "" {
		in.take(1 + 7) // Its state and its wake time, as they are filed.
		g.Bucket, g.HeldUntil = queue.Bucket(in.time()), in.time()
		g.Breaker = queue.Breaker{Failures: int(in.fixed(4)), Cooldown: in.time().Sub(0), ProbeAt: in.time(), Probe: in.fixed(7), OnlyKey: in.sized(2)}
		g.Reason = in.sized(2)
	}
	r.err = cmp.Or(r.err, in.err)
	return g
}
