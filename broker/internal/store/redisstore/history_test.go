package redisstore

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/redistest"
)

// fillHistory writes entries that add up to twice maxSize.
func fillHistory(t *testing.T, q *handle, keyBytes, dataBytes int, maxSize int64) {
	t.Helper()
	for n, size := 0, int64(0); size < 2*maxSize; {
		w := queue.HistoryWrite{MaxSize: maxSize}
		for range 32 {
			n++
			e := queue.HistoryEntry{Key: fmt.Sprintf("%0*d", keyBytes, n), Revision: 1, Data: strings.Repeat("d", dataBytes)}
			w.Updates, size = append(w.Updates, queue.HistoryUpdate{HistoryEntry: e, LoopsUntil: 1}), size+e.Size()
		}
		_, err := q.WriteHistory(t.Context(), w)
		check(t, err)
	}
}

func TestHistoryTakesNoMoreMemoryThanItsSize(t *testing.T) {
	t.Parallel()
	const maxSize = 512 << 10
	for _, flavor := range redistest.Flavors() {
		s := open(t, flavor.Start(t).URL, DefaultPrefix)
		// Most of these lengths are just over a size of the allocator's.
		for i, lengths := range [][2]int{{8, 10}, {30, 125}, {65, 1030}, {260, 260}, {1000, 10}, {20, 8200}} {
			name := strconv.Itoa(i)
			fillHistory(t, configuredAs(t, s, name), lengths[0], lengths[1], maxSize)
			var used int64
			for _, key := range historyKeys(s.base(name)) {
				bytes, err := s.client.MemoryUsage(t.Context(), key, 0).Result()
				check(t, err)
				used += bytes
			}
			if used > maxSize || used < maxSize/3 {
				t.Errorf("%s: keys and entries of %v bytes take %d, and may take %d", flavor, lengths, used, maxSize)
			}
		}
	}
}

func TestHistoryGivesWayToAKey(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	server := redistest.Start(t)
	s, log := openWith(t, Options{URL: server.URL})
	q, other := configured(t, s), configuredAs(t, s, "other")
	add(t, q, "loads the script")
	fillHistory(t, other, 20, 2000, 4<<20)
	server.Do("config", "set", "maxmemory", usedMemory(t, s)-1<<20)

	eventually(t, "room for a key", func() bool {
		err := q.Enqueue(ctx, []queue.Event{{Key: "a"}}, nil)
		if !errors.Is(err, queue.ErrOutOfMemory) {
			check(t, err)
		}
		return err == nil
	})
	same(t, "the warnings", log.count("the history of runs is dropped"), 1)

	_, err := other.WriteHistory(ctx, queue.HistoryWrite{Updates: make([]queue.HistoryUpdate, 1), MaxSize: 4 << 20})
	same(t, "whether history is refused", errors.Is(err, queue.ErrOutOfMemory), true)
	_, err = other.WriteHistory(ctx, queue.HistoryWrite{Skipped: 1, MaxSize: 4 << 20})
	check(t, err)
	page, err := other.ReadHistory(ctx, nil)
	check(t, err)
	same(t, "the keys, size and skipped runs", []int64{int64(page.Keys), page.Size, page.Skipped}, []int64{0, 0, 1})
}

func TestHistoryStartsOverAfterLosingAPart(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := open(t, server.URL, DefaultPrefix)
	for _, suffix := range historySuffixes[:2] {
		q := configuredAs(t, s, suffix)
		fillHistory(t, q, 8, 100, 64<<10)
		server.Do("del", s.base(suffix)+suffix)
		e := queue.HistoryEntry{Key: "a", Revision: 1}
		_, err := q.WriteHistory(t.Context(), queue.HistoryWrite{Updates: []queue.HistoryUpdate{{HistoryEntry: e}}, MaxSize: 64 << 10})
		check(t, err)
		page, err := q.BusiestHistory(t.Context(), 10)
		check(t, err)
		same(t, "the entries", page.Entries, []queue.HistoryEntry{e})
		same(t, "the size", page.Size, e.Size())
	}
}

func TestAFullShardDoesNotWaitForTheHistoryOfAFrozenOne(t *testing.T) {
	t.Parallel()
	cluster := redistest.Flavors()[0].StartCluster(t)
	s := open(t, cluster.URL+"?read_timeout=1h", DefaultPrefix)
	q := configured(t, s)
	add(t, q, "a")
	nack := queue.Outcome{Key: "a", Token: take(t, q, "a").Token, Result: queue.Nack, Error: errorNotKept + ", and more"}
	_, full := cluster.Home(q.base)
	frozen := full
	for i := 0; frozen == full; i++ {
		_, frozen = cluster.Home(configuredAs(t, s, strconv.Itoa(i)).base)
	}
	cluster.Nodes[full].Do("config", "set", "maxmemory", 1)
	cluster.Nodes[frozen].Freeze()

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	answer, err := q.Exchange(ctx, queue.Exchange{Outcomes: []queue.Outcome{nack}})
	check(t, err)
	same(t, "what is settled", answer.Settled, []bool{true})
}
