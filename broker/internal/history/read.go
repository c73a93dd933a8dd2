package history

import (
	"cmp"
	"slices"
	"strings"

	"github.com/reconq/reconq/broker/internal/convert"
	"github.com/reconq/reconq/broker/internal/queue"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// Describe returns the runs in an entry, the newest first, and what they add up to. The record is the key's.
func Describe(e queue.HistoryEntry, record *queue.Record, now queue.Time) ([]*pb.Run, *pb.KeyActivity) {
	k := decode(e.Data)
	return k.runs(record), k.activity(e.Key, now)
}

// Busiest returns up to limit of a page's keys: those that loop, and then those with the most recent runs.
func Busiest(page *queue.HistoryPage, limit int) (keys []*pb.KeyActivity) {
	for _, e := range page.Entries {
		if a := decode(e.Data).activity(e.Key, page.Now); a.GetLooping() || a.GetRecentRuns() > 0 {
			keys = append(keys, a)
		}
	}
	slices.SortFunc(keys, func(a, b *pb.KeyActivity) int {
		switch {
		case a.GetLooping() == b.GetLooping():
			return cmp.Or(cmp.Compare(b.GetRecentRuns(), a.GetRecentRuns()), strings.Compare(a.GetKey(), b.GetKey()))
		case a.GetLooping():
			return -1
		}
		return 1
	})
	return keys[:min(len(keys), limit)]
}

// activity is nil for a key without runs.
func (k key) activity(name string, now queue.Time) *pb.KeyActivity {
	if len(k.Entries) == 0 {
		return nil
	}
	pattern, message, loopsUntil := k.sample().pattern()
	if loopsUntil != 0 && loopsUntil < now {
		message += " That has stopped."
	}
	return &pb.KeyActivity{
		Key: name, RecentRuns: k.recentRuns(now), LastRunTime: sample(k.Entries).last().GetStartTime(),
		Pattern: pattern, Looping: loopsUntil >= now, Message: message,
	}
}

// Status describes a whole history. problem is the result of Recorder.Problem.
func Status(page *queue.HistoryPage, l Limits, problem string) *pb.HistoryStatus {
	return &pb.HistoryStatus{
		MaxSize: uint64(l.MaxSize), RunsPerKey: uint32(l.RunsPerKey), Size: uint64(page.Size), Keys: uint64(page.Keys), OldestTime: convert.Timestamp(page.Oldest),
		SkippedRuns: uint64(page.Skipped), SkipTime: convert.Timestamp(page.SkippedAt), Error: problem,
	}
}
