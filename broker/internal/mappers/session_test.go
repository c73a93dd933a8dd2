package mappers

import (
	"errors"
	"slices"
	"testing"

	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func TestAStreamThatEndsKeepsItsUnsentReceiptsAndDropsItsUnsentObjects(t *testing.T) {
	for name, end := range map[string]func(*mapSession){
		"the worker leaves":  (*mapSession).close,
		"the broker ends it": func(s *mapSession) { s.end(errors.New("access was revoked")) },
	} {
		t.Run(name, func(t *testing.T) {
			s := &mapSession{stored: []uint64{1}}
			s.send(&pb.MapResponse{})
			s.stored = []uint64{2}
			s.send(&pb.MapResponse{Batch: &pb.ChangeBatch{Id: 4}})
			s.stored = []uint64{3}
			end(s)

			var receipts []uint64
			for _, r := range s.outbox {
				receipts = append(receipts, r.GetStored()...)
				if r.GetBatch() != nil {
					t.Errorf("the ended stream still sends batch %d", r.GetBatch().GetId())
				}
			}
			if slices.Sort(receipts); !slices.Equal(receipts, []uint64{1, 2, 3}) {
				t.Errorf("the ended stream sends the receipts %v, want 1, 2 and 3", receipts)
			}
		})
	}
}
