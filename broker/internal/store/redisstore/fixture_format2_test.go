package redisstore

import (
	"testing"
	"time"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/roster"
	"github.com/reconq/reconq/broker/internal/store"
)

const fixtureWatch = "apps/v1/Deployment/shop#protobuf"

var fixtureRoster = roster.Roster{
	Updated: at(0),
	Watches: map[string]*roster.DeclaredWatch{fixtureWatch: {
		Declaration: roster.Declaration{APIVersion: "apps/v1", Kind: "Deployment", Namespace: "shop", Form: cache.AsProtobuf},
		Claim:       "broker-1", Undeclared: time.Second,
	}},
	Revisions: map[string]time.Duration{"r1": 2 * time.Second, "r2": 0},
	Brokers: map[string]roster.Presence{"broker-1": {
		Renewed: at(0), HasWorkers: true, Revisions: map[string]bool{"r2": true}, Refusal: "too many",
		Parts: map[string]roster.Part{fixtureWatch: {Declarers: 2, Mapper: "w", Working: true, Waiting: true, WantsMapper: true, SetAside: 1, Error: "panic"}},
	}},
}

// recordDeclaredWatch leaves a watch in the middle of a private pass, and of a resync.
func recordDeclaredWatch(t *testing.T, q store.Queue) {
	_, _, err := q.Roster(t.Context(), &store.RosterSwap{New: fixtureRoster.Encode()})
	check(t, err)
	applyToJobs(t, q, checkpoint.Batch{Source: fixtureWatch, To: "70", Gap: true})
	applyToJobs(t, q, checkpoint.Batch{Source: fixtureWatch, From: "70", To: "80", Pass: checkpoint.Pass{Private: "task", More: true, End: "1"}})
	applyToJobs(t, q, checkpoint.Batch{Source: fixtureWatch + "#resynced", To: "5", Gap: true})
	applyToJobs(t, q, checkpoint.Batch{Source: fixtureWatch + "#resynced", From: "5", To: "6", Gap: true, Pass: checkpoint.Pass{More: true, End: "shop/web\x00task 1"}})
}

// applyToJobs applies a batch that must be accepted, and returns the checkpoint after it.
func applyToJobs(t *testing.T, q store.Queue, b checkpoint.Batch) string {
	t.Helper()
	b.Revision = int64(at(0))
	applied, err := q.Apply(t.Context(), b)
	check(t, err)
	same(t, "the verdict", applied.Verdict, checkpoint.Accepted)
	return applied.Version
}

func TestOpensFormat2(t *testing.T) {
	t.Parallel()
	const path = "testdata/format-2.txt"
	if *record {
		recordFixture(t, path)
	}
	data := readFixture(t, path, "cebd1d93110ff52dfa245476751862e65b61723acbb2a696299b0d872d3c780c")
	openFixture(t, data, map[string]string{"configmaps": "100", "secrets": "50"}, func(t *testing.T, s *Store) {
		q := s.Queue("jobs").(*handle)
		same(t, "the format", s.client.HGet(t.Context(), q.base+"meta", "format").Val(), "2")
		stored, _, err := q.Roster(t.Context(), nil)
		check(t, err)
		got, _ := roster.Parse(stored)
		same(t, "the roster", got, fixtureRoster)
		same(t, "the watch's name", got.Watches[fixtureWatch].Name(), fixtureWatch)

		rest := checkpoint.Batch{Source: fixtureWatch, From: "70", To: "80", Pass: checkpoint.Pass{Private: "task", After: "1"}}
		same(t, "the checkpoint after the rest of the pass", applyToJobs(t, q, rest), "80")
		rest = checkpoint.Batch{Source: fixtureWatch + "#resynced", From: "5", To: "6", Gap: true, Pass: checkpoint.Pass{After: "shop/web\x00task 1"}}
		same(t, "the latest resync after the rest of its pass", applyToJobs(t, q, rest), "6")
	})
}
