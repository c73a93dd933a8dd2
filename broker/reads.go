package broker

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/objects"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

var objectReads = counter("reconq_object_reads_total",
	"Reads of objects by workers: those that this broker answered from what it holds, and the rest by the reason.", "queue", "outcome")

// GetObject reads one object for a queue's worker.
func (b *Broker) GetObject(ctx context.Context, req *pb.GetObjectRequest, caller Caller) (*pb.GetObjectResponse, error) {
	q, err := b.lookupSharing(req.GetQueue())
	if err != nil {
		return nil, err
	}
	return b.reads.Get(ctx, q, caller, req)
}

// ListObjects reads a list for a queue's worker, and passes it to send in one or more parts.
func (b *Broker) ListObjects(ctx context.Context, req *pb.ListObjectsRequest, caller Caller, send func(*pb.ListObjectsResponse) error) error {
	q, err := b.lookupSharing(req.GetQueue())
	if err != nil {
		return err
	}
	return b.reads.List(ctx, q, caller, req, send)
}

// RememberIndexValues keeps what a worker's index function gave, for that caller's later lists.
func (b *Broker) RememberIndexValues(ctx context.Context, req *pb.RememberIndexValuesRequest, caller Caller) (*pb.RememberIndexValuesResponse, error) {
	q, err := b.lookupSharing(req.GetQueue())
	if err == nil {
		err = b.reads.Remember(ctx, q, caller, req)
	}
	if err != nil {
		return nil, err
	}
	return &pb.RememberIndexValuesResponse{}, nil
}

// lookupSharing is lookup for a request that needs the queue to share objects.
func (b *Broker) lookupSharing(name string) (objects.SharedQueue, error) {
	q, err := b.lookupServed(name)
	if err != nil {
		return objects.SharedQueue{}, err
	}
	caches, err := q.SharedCaches()
	return objects.SharedQueue{Name: name, Caches: caches, For: q.Spec().For}, err
}

// sharedBy returns the caches that a queue shares, or nil.
func (b *Broker) sharedBy(name string) *cache.Set {
	q, _ := b.lookupSharing(name)
	return q.Caches
}

func (b *Broker) collectReads(out chan<- prometheus.Metric) {
	for outcome, n := range b.reads.Counts() {
		out <- objectReads(float64(n), outcome.Queue, outcome.Word)
	}
}
