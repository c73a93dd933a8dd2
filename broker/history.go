package broker

import (
	"cmp"
	"context"

	"github.com/reconq/reconq/broker/internal/convert"
	"github.com/reconq/reconq/broker/internal/history"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/serving"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	defaultBusyKeys, maxBusyKeys = 20, 100
	// The store ranks keys by heat, which is only near their count of recent runs. So more are read than are listed.
	extraBusyKeys = 50
)

// GetKeyHistory returns a key's latest runs.
func (b *Broker) GetKeyHistory(ctx context.Context, req *pb.GetKeyHistoryRequest) (*pb.GetKeyHistoryResponse, error) {
	if err := convert.Keys(req.GetKey()); err != nil {
		return nil, err
	}
	return operate(b, req.GetQueue(), func(q stored) (*pb.GetKeyHistoryResponse, error) {
		page, err := q.ReadHistory(ctx, []string{req.GetKey()})
		if err != nil {
			return nil, err
		}
		record, _, err := q.Get(ctx, req.GetKey())
		if err != nil {
			return nil, err
		}
		response := &pb.GetKeyHistoryResponse{ReadTime: convert.Timestamp(page.Now)}
		response.Runs, response.Activity = history.Describe(page.Entries[0], &record, page.Now)
		response.History, err = q.historyStatus(ctx, &page)
		return response, err
	})
}

// ListBusyKeys returns the keys that loop or run most.
func (b *Broker) ListBusyKeys(ctx context.Context, req *pb.ListBusyKeysRequest) (*pb.ListBusyKeysResponse, error) {
	limit := int(min(cmp.Or(req.GetLimit(), defaultBusyKeys), maxBusyKeys))
	return operate(b, req.GetQueue(), func(q stored) (*pb.ListBusyKeysResponse, error) {
		page, err := q.BusiestHistory(ctx, limit+extraBusyKeys)
		if err != nil {
			return nil, err
		}
		status, err := q.historyStatus(ctx, &page)
		return &pb.ListBusyKeysResponse{Keys: history.Busiest(&page, limit), History: status, ReadTime: convert.Timestamp(page.Now)}, err
	})
}

func (q stored) historyStatus(ctx context.Context, page *queue.HistoryPage) (*pb.HistoryStatus, error) {
	if q.served != nil {
		return history.Status(page, serving.HistoryLimits(q.served.Spec()), q.served.History.Problem()), nil
	}
	spec, err := q.storedSpec(ctx)
	return history.Status(page, serving.HistoryLimits(spec), ""), err
}
