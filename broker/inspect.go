package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/structpb"

	"github.com/reconq/reconq/broker/internal/convert"
	"github.com/reconq/reconq/broker/internal/objects"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/refusal"
	"github.com/reconq/reconq/broker/internal/serving"
	"github.com/reconq/reconq/broker/internal/store"
	"github.com/reconq/reconq/broker/internal/store/redisstore"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// maxKeysRead bounds the work of one filtered page.
const maxKeysRead = 10_000

var stoppedStatus = &pb.QueueStatus{
	State: pb.QueueState_QUEUE_STATE_STOPPED, Reason: "NoManifest", Message: "this broker has no manifest for the queue",
}

// stored is a queue as an operator sees it: in the store, and perhaps served here.
type stored struct {
	store.Queue
	name   string
	served *serving.Instance
	reads  *objects.Service
}

// operate runs an operator's request on a queue.
func operate[T any](b *Broker, name string, request func(stored) (T, error)) (result T, err error) {
	q := stored{name: name, reads: b.reads}
	if q.served, err = b.lookup(name); err != nil {
		return result, err
	}
	if q.served != nil {
		q.Queue = q.served.Store
	} else {
		q.Queue = b.store.Queue(name)
	}
	got, err := request(q)
	if err != nil {
		return result, refusal.FromStore(name, err)
	}
	return got, nil
}

// steer is operate for a request that changes the queue.
func steer[T any](b *Broker, name string, request func(stored) (T, error)) (T, error) {
	return operate(b, name, func(q stored) (none T, _ error) {
		if err := q.refused(); err != nil {
			return none, err
		}
		return request(q)
	})
}

// refused says why the queue is another cluster's.
func (q stored) refused() error {
	if q.served == nil {
		return nil
	}
	return q.served.Refused()
}

// eachQueue joins the results of a request on every queue, in order of name. One that fails hides no
// other: failed says what to show in its place.
func eachQueue[T any](ctx context.Context, b *Broker, request func(stored) ([]T, error), failed func(name string, err error) []T) ([]T, error) {
	names, err := b.store.Names(ctx)
	if err != nil {
		return nil, refusal.FromStore("", err)
	}
	for _, q := range b.served() {
		names = append(names, q.Name)
	}
	slices.Sort(names)
	var all []T
	for _, name := range slices.Compact(names) {
		some, err := operate(b, name, request)
		switch {
		case ctx.Err() != nil || errors.Is(err, errStarting):
			return nil, cmp.Or(ctx.Err(), err)
		case err != nil && !errors.Is(err, ErrNotFound) && !errors.Is(err, ErrPrecondition):
			// The others are a queue that was just removed, and one in a newer format.
			some = failed(name, err)
		}
		all = append(all, some...)
	}
	return all, nil
}

func unreadableQueue(name string, err error) []*pb.Queue {
	status := &pb.QueueStatus{State: pb.QueueState_QUEUE_STATE_PENDING, Reason: "Unreadable", Message: queue.CleanError(err.Error())}
	return []*pb.Queue{{Name: name, Status: status}}
}

func (q stored) describe(ctx context.Context) (*pb.Queue, error) {
	stats, err := q.Stats(ctx)
	if err != nil {
		return nil, err
	}
	reports, err := q.reports(ctx)
	if err != nil {
		return nil, err
	}
	workers := serving.ReadReports(q.name, reports)
	out := convert.Queue(q.name, &stats)
	out.LoopingKeys = uint64(stats.History.Looping)
	out.Application = serving.ReadApplication(reports)
	out.WaitingApplications, out.MissingKinds = misfits(workers, out.GetApplication())
	out.Workers, out.Status = uint32(len(workers)), stoppedStatus
	if q.served != nil {
		out.Status, out.Watches = q.served.Describe()
		declared := q.served.DescribeDeclared()
		out.DeclaredWatches, out.NeedsWorker = convert.DeclaredWatches(declared.Watches), queue.CleanError(declared.NeedsWorker)
		out.Resyncing = out.GetResyncing() || slices.ContainsFunc(out.GetDeclaredWatches(), (*pb.DeclaredWatch).GetResyncing)
		out.SpecWaiting, out.Warnings = q.served.SpecWaiting(), q.served.Warnings()
		out.HeldScopes = q.reads.Held(q.name)
		if q.served.Spec().Groups != nil {
			out.Groups = convert.GroupCounts(&stats)
			out.Groups.Error = queue.CleanError(q.served.GroupsProblem())
		}
		out.LimitedBy = convert.Limits(new(q.served.Spec().Policy()), &stats)
	}
	// Another cluster's pause must not hide the refusal.
	out.Status = convert.Status(out.GetStatus(), stats.Paused && q.refused() == nil)
	return out, nil
}

// misfits returns the applications that wait for the given one, and the kinds that
// the workers that do not wait miss in the spec.
func misfits(workers []*pb.Worker, application string) (waiting, missing []string) {
	for _, w := range workers {
		if name := w.GetApplication(); name != "" && application != "" && name != application {
			waiting = append(waiting, name)
		} else {
			missing = append(missing, w.GetMissingKinds()...)
		}
	}
	slices.Sort(waiting)
	slices.Sort(missing)
	return slices.Compact(waiting), slices.Compact(missing)
}

func (q stored) reports(ctx context.Context) (map[string][]byte, error) {
	reports, err := q.Reports(ctx)
	if err != nil {
		return nil, err
	}
	if q.served != nil && q.refused() == nil {
		// This broker's own are up to date.
		reports[q.served.Broker] = q.served.Report()
	}
	return reports, nil
}

func (q stored) workers(ctx context.Context) ([]*pb.Worker, error) {
	reports, err := q.reports(ctx)
	if err != nil {
		return nil, err
	}
	workers := serving.ReadReports(q.name, reports)
	slices.SortFunc(workers, func(x, y *pb.Worker) int {
		return cmp.Or(strings.Compare(x.GetName(), y.GetName()), strings.Compare(x.GetAddress(), y.GetAddress()))
	})
	return workers, nil
}

// ListQueues returns every queue.
func (b *Broker) ListQueues(ctx context.Context, _ *pb.ListQueuesRequest) (*pb.ListQueuesResponse, error) {
	queues, err := eachQueue(ctx, b, func(q stored) ([]*pb.Queue, error) {
		out, err := q.describe(ctx)
		return []*pb.Queue{out}, err
	}, unreadableQueue)
	if err != nil {
		return nil, err
	}
	return &pb.ListQueuesResponse{Queues: queues, ManifestError: b.lastManifestError()}, nil
}

// GetQueue returns one queue, with its spec.
func (b *Broker) GetQueue(ctx context.Context, req *pb.GetQueueRequest) (*pb.GetQueueResponse, error) {
	return operate(b, req.GetQueue(), func(q stored) (*pb.GetQueueResponse, error) {
		out, err := q.describe(ctx)
		if err != nil {
			return nil, err
		}
		spec, err := q.Spec(ctx)
		if err != nil {
			return nil, err
		}
		out.Spec = &structpb.Struct{}
		response := &pb.GetQueueResponse{Queue: out, ManifestError: b.lastManifestError(), Store: b.describeStore()}
		return response, out.GetSpec().UnmarshalJSON(spec.Manifest)
	})
}

func (b *Broker) describeStore() string {
	if b.config.Redis.URL == "" {
		return "memory"
	}
	return redisstore.Describe(b.config.Redis.URL)
}

// ListKeys returns a page of a queue's keys.
func (b *Broker) ListKeys(ctx context.Context, req *pb.ListKeysRequest) (*pb.ListKeysResponse, error) {
	listing, err := convert.ParseListing(req)
	if err != nil {
		return nil, err
	}
	return operate(b, req.GetQueue(), func(q stored) (*pb.ListKeysResponse, error) {
		out := &pb.ListKeysResponse{}
		for read := 0; len(listing.States) > 0 && len(out.GetKeys()) < listing.Size && read < maxKeysRead; {
			limit := queue.BatchSize
			if !listing.Filtered() {
				limit = min(limit, listing.Size-len(out.GetKeys()))
			}
			page, err := q.List(ctx, listing.States[0], listing.After, limit)
			if err != nil {
				return nil, err
			}
			out.ReadTime = convert.Timestamp(page.Now)
			rest := page.Entries
			for ; len(rest) > 0 && len(out.GetKeys()) < listing.Size; rest = rest[1:] {
				e := &rest[0]
				if read, listing.After = read+1, e.Cursor; listing.Wants(e.Key, &e.Record) {
					out.Keys = append(out.Keys, convert.KeyInfo(e.Key, &e.Record))
				}
			}
			if len(rest) == 0 && len(page.Entries) < limit {
				listing.States, listing.After = listing.States[1:], queue.Cursor{}
			}
		}
		out.NextPageToken = listing.Token()
		return out, nil
	})
}

// GetKey explains one key.
func (b *Broker) GetKey(ctx context.Context, req *pb.GetKeyRequest) (*pb.GetKeyResponse, error) {
	if err := convert.Keys(req.GetKey()); err != nil {
		return nil, err
	}
	return operate(b, req.GetQueue(), func(q stored) (*pb.GetKeyResponse, error) {
		whole, err := q.describe(ctx)
		if err != nil {
			return nil, err
		}
		record, now, err := q.Get(ctx, req.GetKey())
		response := &pb.GetKeyResponse{
			Key: convert.KeyInfo(req.GetKey(), &record), ReadTime: convert.Timestamp(now),
			QueueStatus: whole.GetStatus(), QueueWorkers: whole.GetWorkers(), LimitedBy: convert.LimitsOf(&record, whole.GetLimitedBy()),
		}
		if q.served != nil {
			response.MappingDelay = queue.CleanError(q.served.DescribeDeclared().Delay(time.Now()))
		}
		if err != nil || whole.GetGroups() == nil || record.State() == queue.Absent {
			return response, err
		}
		page, err := q.ListGroups(ctx, 0, []string{record.Group})
		groups, err := q.describeGroups(ctx, page, err)
		if err != nil {
			return nil, err
		}
		if response.Group = groups[0]; record.Ready {
			response.LimitedBy = append(response.LimitedBy, groups[0].GetLimitedBy()...)
		}
		return response, nil
	})
}

// ListWorkers returns the open streams of all brokers.
func (b *Broker) ListWorkers(ctx context.Context, req *pb.ListWorkersRequest) (*pb.ListWorkersResponse, error) {
	var (
		workers []*pb.Worker
		err     error
	)
	request := func(q stored) ([]*pb.Worker, error) { return q.workers(ctx) }
	if req.GetQueue() == "" {
		workers, err = eachQueue(ctx, b, request, func(string, error) []*pb.Worker { return nil })
	} else {
		workers, err = operate(b, req.GetQueue(), request)
	}
	if err != nil {
		return nil, err
	}
	return &pb.ListWorkersResponse{Workers: workers}, nil
}
