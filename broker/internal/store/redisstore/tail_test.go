package redisstore

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/redistest"
	"github.com/reconq/reconq/broker/internal/store/storetest"
)

// expectTail waits for a tail to account for so many activities, and wants the given keys among them.
func expectTail(t *testing.T, tail *storetest.Recording, wantLost int, want ...string) {
	t.Helper()
	activities, lost := tail.Await(wantLost + len(want))
	var keys []string
	for _, a := range activities {
		keys = append(keys, a.Key)
	}
	if lost != wantLost || fmt.Sprint(keys) != fmt.Sprint(want) {
		t.Fatalf("got the keys %v and %d lost, want %v and %d", keys, lost, want, wantLost)
	}
}

func TestTailOutlastsRedis(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*redistest.Server){
		"flush":   func(s *redistest.Server) { s.Do("flushall") },
		"restart": (*redistest.Server).Restart,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			tail := storetest.Record(t, configured(t, open(t, server.URL, "")))
			q := configured(t, open(t, server.URL, ""))
			add(t, q, "before")
			expectTail(t, tail, 0, "before")

			fault(server)
			// Whether these come before the tail's next renewal is a race. They are counted either way.
			check(t, q.Enqueue(t.Context(), []queue.Event{{Key: "during"}, {Key: "during"}}, nil))
			if _, lost := tail.Await(3); lost == 0 {
				add(t, q, "after")
				expectTail(t, tail, 0, "before", "during", "during", "after")
			} else {
				add(t, q, "after")
				expectTail(t, tail, 2, "before", "after")
			}
		})
	}
}

func TestTailCountsWhatAForbiddenBrokerDid(t *testing.T) {
	t.Parallel()
	for _, rule := range []string{"resetchannels", "-publish"} {
		t.Run(rule, func(t *testing.T) {
			t.Parallel()
			server := redistest.Start(t)
			setUser(server, "reconq", append(documented(t, leastACL), rule)...)
			forbidden := configured(t, open(t, "redis://reconq:"+password+"@"+server.Addr, ""))
			err := forbidden.Tail(t.Context(), func([]queue.Activity, uint64) { t.Error("the store listens") })
			if expectError(t, err, "channel reconq:{q}:tail:0"); !errors.Is(err, queue.ErrForbidden) {
				t.Errorf("got the error %v", err)
			}

			q := configured(t, open(t, server.URL, ""))
			tail := storetest.Record(t, q)
			add(t, forbidden, "unseen")
			take(t, forbidden, "unseen")
			expectTail(t, tail, 2)
			add(t, q, "seen")
			expectTail(t, tail, 2, "seen")
		})
	}
}

func TestTailSaysThatRedisWentBack(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	q := configured(t, open(t, server.URL, ""))
	tail := storetest.Record(t, q)
	add(t, q, "a")
	// A replica that had missed the event would hold this.
	server.Do("hset", q.keys[0], "events", 0)
	expectTail(t, tail, 1, "a")
	add(t, q, "b")
	expectTail(t, tail, 1, "a", "b")
}

func TestTailKeepsToItsDatabase(t *testing.T) {
	t.Parallel()
	url := redistest.Start(t).URL
	first, second := configured(t, open(t, url, "")), configured(t, open(t, url+"/1", ""))
	firstTail, secondTail := storetest.Record(t, first), storetest.Record(t, second)
	add(t, first, "a")
	add(t, second, "b")
	add(t, first, "c")
	expectTail(t, firstTail, 0, "a", "c")
	expectTail(t, secondTail, 0, "b")
}

func TestPublishingEndsAfterTheLastListener(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	s := open(t, server.URL, "")
	s.tailTerm = 100 * time.Millisecond
	q := configured(t, s)
	t.Run("listener", func(t *testing.T) { storetest.Record(t, q) })
	// A repeated event sends no hint either.
	add(t, q, "a")
	eventually(t, "an event that is not published", func() bool {
		server.Do("config", "resetstat")
		add(t, q, "a")
		return !strings.Contains(server.Do("info", "commandstats"), "cmdstat_publish")
	})
	eventually(t, "the subscription to end", func() bool { return server.Do("pubsub", "channels", "*:tail:*") == "[]" })
}
