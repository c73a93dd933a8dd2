// Package history remembers each key's latest runs, and tells from them what keeps the key running.
//
// A Recorder gathers the starts and ends of runs in memory, and adds them to the store a few at a
// time. Two brokers may each have a half of one run, so an entry is read, merged and written back.
package history

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/reconq/reconq/broker/internal/convert"
	stored "github.com/reconq/reconq/broker/internal/history/reconqhistory"
	"github.com/reconq/reconq/broker/internal/queue"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	maxErrorBytes = 512
	// recentMinutes is how many minutes' starts are counted, the current one included.
	recentMinutes = 6
	// A run adds half as much to a key's heat for each halfLife since.
	halfLife = 150 * time.Second
)

var results = [...]pb.RunResult{
	queue.Ack: pb.RunResult_RUN_RESULT_ACK, queue.Nack: pb.RunResult_RUN_RESULT_NACK,
	queue.Terminal: pb.RunResult_RUN_RESULT_TERMINAL, queue.Release: pb.RunResult_RUN_RESULT_RELEASE,
}

// key is one key's history.
type key struct{ *stored.Key }

// decode parses a stored history. It treats unreadable data as empty, so that the next run replaces it.
func decode(data string) key {
	k := key{&stored.Key{}}
	if proto.Unmarshal([]byte(data), k.Key) != nil || slices.ContainsFunc(k.Entries, func(e *stored.Entry) bool { return e.GetRun() == nil }) {
		k.Reset()
	}
	return k
}

// add merges what a broker has seen of the key, and keeps only the latest runs.
func (k key) add(seen *pendingKey, runsPerKey int) {
	for i := range seen.runs {
		r := &seen.runs[i]
		at, found := slices.BinarySearchFunc(k.Entries, r.token, func(e *stored.Entry, token uint64) int { return cmp.Compare(e.GetRun().GetToken(), token) })
		if !found {
			k.Entries = slices.Insert(k.Entries, at, &stored.Entry{Run: &pb.Run{Token: r.token, StartTime: convert.Timestamp(r.startedAt)}})
		}
		if r.start != nil {
			addStart(k.Entries[at], r.start)
		}
		if r.end != nil {
			addEnd(k.Entries[at], r.end)
		}
	}
	k.markOwnWrites()
	k.Entries = k.Entries[max(0, len(k.Entries)-runsPerKey):]
	k.count(seen.latest, seen.starts)
}

func addStart(e *stored.Entry, s *start) {
	run := e.GetRun()
	run.Wait, run.Worker, run.Attempt, run.EventCount = durationpb.New(s.Waited), s.worker, uint32(s.Attempt), uint32(s.Events)
	switch e.AfterExpiry = s.AfterExpiry; {
	case s.Events > 0:
		run.Reason, run.Cause = pb.RunReason_RUN_REASON_EVENT, convert.Cause(s.Cause)
	case s.Attempt > 1:
		run.Reason = pb.RunReason_RUN_REASON_RETRY
	default:
		run.Reason = pb.RunReason_RUN_REASON_REQUEUE
	}
}

func addEnd(e *stored.Entry, o *end) {
	run := e.GetRun()
	run.Result, run.Duration, run.Error = results[o.Result], durationpb.New(o.ran), queue.Cut(o.Error, maxErrorBytes)
	if e.Writes = strings.Fields(o.Wrote); o.After > 0 {
		run.AgainAfter = durationpb.New(o.After)
	}
}

func (k key) markOwnWrites() {
	var written []string
	for _, e := range k.Entries {
		run := e.GetRun()
		run.OwnWrite = run.GetOwnWrite() || slices.Contains(written, run.GetCause().GetResourceVersion())
		written = append(written, e.GetWrites()...)
	}
}

func minuteOf(t queue.Time) int64 { return t.Wall().Unix() / 60 }

func (k key) count(at queue.Time, starts int) {
	if passed := minuteOf(at) - k.Minute; passed > 0 || len(k.Starts) == 0 {
		k.Minute, k.Starts = minuteOf(at), append(make([]uint64, min(max(passed, 1), recentMinutes)), k.Starts...)
		k.Starts = k.Starts[:min(len(k.Starts), recentMinutes)]
	}
	k.Starts[0] += uint64(starts)
}

func (k key) recentRuns(now queue.Time) (n uint64) {
	for i, starts := range k.Starts {
		if k.Minute-int64(i) > minuteOf(now)-recentMinutes {
			n += starts
		}
	}
	return n
}

// heat scores a key by its recent runs, on a logarithmic scale. Stored scores never have to decay:
// instead, new scores grow with time, by one doubling for each halfLife.
func (k key) heat(now queue.Time) int64 {
	return int64(1000 * (math.Log2(float64(1+k.recentRuns(now))) + float64(now)/float64(halfLife.Microseconds())))
}

// runs returns the runs, the newest first. The key's record tells what became of one that has no outcome.
func (k key) runs(record *queue.Record) (runs []*pb.Run) {
	expired := strings.HasPrefix(record.LastError, queue.ExpiredError)
	for _, e := range slices.Backward(k.Entries) {
		run := e.GetRun()
		switch {
		case run.GetResult() != pb.RunResult_RUN_RESULT_UNSPECIFIED:
		case record.Holds(run.GetToken()):
			run.Result = pb.RunResult_RUN_RESULT_RUNNING
		case expired:
			run.Result = pb.RunResult_RUN_RESULT_EXPIRED
		}
		runs, expired = append(runs, run), e.GetAfterExpiry()
	}
	return runs
}
