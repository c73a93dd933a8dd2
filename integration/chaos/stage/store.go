package stage

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/reconq/reconq/integration/chaos/check"
	"github.com/reconq/reconq/integration/internal/testenv"
)

// This file reads Redis itself, in the format of docs/internals/stored-format.md, and takes no broker's word.

func (q queue) key(name string) string { return "reconq:{" + q.name + "}:" + name }

// indexes are a queue's sorted sets, which the store can rebuild.
var indexes = []string{"ready", "waiting", "leased", "parked", "timers", "backlog", "group_timers", "group_states"}

func dial(server *testenv.Redis) *redis.Client {
	return redis.NewClient(&redis.Options{Addr: server.Addr, ReadTimeout: patience, MaxRetries: -1})
}

// readLoss queues the commands that show what a server has of a queue. The result is ready once they have run.
func readLoss(ctx context.Context, store redis.Cmdable, q queue) func() check.Loss {
	keys, checkpoints := store.HKeys(ctx, q.key("records")), store.HGetAll(ctx, q.key("checkpoints"))
	return func() check.Loss { return check.Loss{Keys: keys.Val(), Checkpoint: forCheckpoint(checkpoints.Val())} }
}

// flush empties Redis, and records exactly what went with it.
func (s *stage) flush(ctx context.Context, f *fault) error {
	store := dial(s.redis.Primary)
	defer store.Close()
	tx, losses := store.TxPipeline(), map[queue]func() check.Loss{}
	for _, q := range queues {
		losses[q] = readLoss(ctx, tx, q)
	}
	tx.FlushAll(ctx)
	if _, err := tx.Exec(ctx); err != nil {
		return err
	}
	f.End = time.Now()
	var errs []error
	for _, q := range queues {
		loss := losses[q]()
		if loss.Checkpoint == 0 {
			return fmt.Errorf("queue %s had no checkpoint of the `for` kind", q.name)
		}
		var err error
		if loss.Relisted, err = s.awaitCheckpoint(ctx, q, 1); err != nil {
			loss.Relisted = math.MaxUint64
		}
		f.losses[q], errs = loss, append(errs, err)
	}
	return errors.Join(errs...)
}

// deleteIndex deletes one of each queue's indexes, if it has any. Redis keeps no empty one.
func (s *stage) deleteIndex(ctx context.Context, f *fault) error {
	store := dial(s.redis.Primary)
	defer store.Close()
	for _, q := range queues {
		for _, i := range rand.Perm(len(indexes)) {
			deleted, err := store.Del(ctx, q.key(indexes[i])).Result()
			if err != nil {
				return err
			}
			if deleted > 0 {
				f.losses[q] = check.Loss{Index: indexes[i]}
				break
			}
		}
	}
	return nil
}

// recordLoss records what a failover is about to lose. To keep that exact, the primary
// takes no more writes until it is killed.
func (s *stage) recordLoss(ctx context.Context, f *fault) error {
	primary, replica := dial(s.redis.Primary), dial(s.redis.Replica)
	defer primary.Close()
	defer replica.Close()
	errs := []error{primary.Do(ctx, "CLIENT", "PAUSE", patience.Milliseconds(), "WRITE").Err()}
	for _, q := range queues {
		reads := primary.Pipeline()
		lost := readLoss(ctx, reads, q)
		_, err := reads.Exec(ctx)
		loss, kept := lost(), replica.HGetAll(ctx, q.key("checkpoints"))
		loss.Kept = forCheckpoint(kept.Val())
		f.losses[q], errs = loss, append(errs, err, kept.Err())
	}
	return errors.Join(errs...)
}

// awaitCheckpoint returns a queue's checkpoint of the `for` kind, once that has reached a version.
func (s *stage) awaitCheckpoint(ctx context.Context, q queue, least uint64) (version uint64, err error) {
	store := dial(s.redis.Primary)
	defer store.Close()
	err = await(ctx, func(ctx context.Context) error {
		checkpoints, err := store.HGetAll(ctx, q.key("checkpoints")).Result()
		if version = forCheckpoint(checkpoints); version < least {
			return errors.Join(fmt.Errorf("no broker has listed the `for` kind of queue %s again", q.name), err)
		}
		return nil
	})
	return version, err
}

// forCheckpoint returns the version in the `for` kind's checkpoint, or 0 if it has none.
func forCheckpoint(checkpoints map[string]string) uint64 {
	for source, packed := range checkpoints {
		if isForSource(source) && packed != "" && len(packed) > int(packed[0]) {
			version, _ := strconv.ParseUint(packed[1:1+int(packed[0])], 10, 64) // It is empty during a first list.
			return version
		}
	}
	return 0
}

// stored describes the keys and groups that the store holds for a queue.
func stored(ctx context.Context, store *redis.Client, q queue) ([]string, error) {
	tx := store.TxPipeline()
	parts := []*redis.StringSliceCmd{tx.HKeys(ctx, q.key("records")), tx.HKeys(ctx, q.key("groups"))}
	for _, index := range indexes {
		parts = append(parts, tx.ZRange(ctx, q.key(index), 0, -1))
	}
	meta := tx.Exists(ctx, q.key("meta"))
	if _, err := tx.Exec(ctx); err != nil {
		return nil, err
	}
	var held []string
	if meta.Val() == 0 {
		held = append(held, "no queue at all under "+q.key(""))
	}
	for _, part := range parts {
		if keys := part.Val(); len(keys) > 0 {
			held = append(held, fmt.Sprintf("%d in %s, such as %q", len(keys), part.Args()[1], keys[0]))
		}
	}
	return held, nil
}
