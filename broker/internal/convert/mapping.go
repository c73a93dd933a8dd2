package convert

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/reconq/reconq/broker/internal/mapping"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/refusal"
	"github.com/reconq/reconq/broker/internal/roster"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// maxMapErrorBytes is how much of a mapper's error is kept.
const maxMapErrorBytes = 256

// MapHello checks the start of a Map stream, and returns its watches.
func MapHello(hello *pb.MapHello) ([]roster.Declaration, error) {
	err := cmp.Or(queue.CheckHolder(hello.GetWorker()), queue.CheckRevision(hello.GetRevision()))
	if name := hello.GetApplication(); name != "" {
		err = cmp.Or(err, queue.CheckApplication(name))
	}
	if n := len(hello.GetWatches()); n > roster.MaxWatches {
		err = fmt.Errorf("there are %d watches; the limit is %d", n, roster.MaxWatches)
	}
	if err != nil {
		return nil, refusal.New(refusal.ErrInvalid, "hello: %v", err)
	}
	declared := make([]roster.Declaration, len(hello.GetWatches()))
	for i, scope := range hello.GetWatches() {
		if declared[i], err = Declaration(scope); err != nil {
			return nil, refusal.New(refusal.ErrInvalid, "hello: watches[%d]: %v", i, err)
		}
	}
	return declared, nil
}

// Change returns a change as a mapper is sent it.
func Change(c mapping.WorkerChange) *pb.Change {
	return &pb.Change{Old: Object(c.Old), New: Object(c.New), Listed: c.Origin != mapping.Watched}
}

// AddMapResult adds one part of a change's result to the rest. An invalid key makes the change fail.
func AddMapResult(out *mapping.ChangeResult, in *pb.MapResult) {
	failure := in.GetError()
	for _, k := range in.GetKeys() {
		if err := queue.CheckKey(k.GetKey()); err != nil {
			failure = cmp.Or(failure, err.Error())
			continue
		}
		priority := min(max(int(k.GetPriority()), queue.MinPriority), queue.MaxPriority)
		out.Keys = append(out.Keys, mapping.Key{Key: k.GetKey(), Priority: priority, Delay: wait(k.GetDelay())})
	}
	out.Error = cmp.Or(out.Error, strings.ToValidUTF8(failure[:min(len(failure), maxMapErrorBytes)], "\uFFFD"))
}

// MapStatuses tells a mapper of its watches.
func MapStatuses(statuses []mapping.WatchStatus) (out []*pb.MapWatchStatus) {
	for _, s := range statuses {
		out = append(out, &pb.MapWatchStatus{State: watchStates[s.State], Reason: s.Reason, Message: queue.CleanError(s.Message), Refused: s.Refused})
	}
	return out
}

// DeclaredWatches describes a queue's declared watches.
func DeclaredWatches(described []mapping.WatchDescription) (watches []*pb.DeclaredWatch) {
	for _, d := range described {
		w := &pb.DeclaredWatch{
			Name: d.Name, Scope: Scope(d.Declaration), State: watchStates[d.State], Reason: d.Reason, Message: queue.CleanError(d.Message),
			Declarers: uint32(d.Declarers), Mapper: d.Mapper, Objects: uint64(d.Objects),
			SetAside: uint32(d.SetAside), LastError: d.Error, Resyncing: d.Resyncing, Triggers: d.Triggers,
		}
		if d.Behind {
			w.Lag = durationpb.New(time.Since(d.BehindSince))
		}
		watches = append(watches, w)
	}
	return watches
}
