package broker

import (
	"testing"

	"github.com/reconq/reconq/broker/internal/queue"
)

func TestAPurgeGoesOnUntilNewArrivalsLeaveABatchShort(t *testing.T) {
	const old = 10_000
	left, reported := old, 0
	err := inBatches("q", purgeBudget*old, func() (int, error) {
		left += 20
		n := min(left, queue.BatchSize)
		left -= n
		return n, nil
	}, func(done int) error {
		reported = done
		return nil
	})
	if err != nil || left != 0 || reported <= old {
		t.Errorf("%d keys are left, %d were reported, error %v", left, reported, err)
	}
}
