package mapping

import (
	"testing"
	"time"

	"github.com/reconq/reconq/broker/internal/cache"
)

func TestAFullAsideListNeverGivesUpADelete(t *testing.T) {
	var list asideList
	deletion := func() WorkerChange { return WorkerChange{Change: cache.Change{Old: &cache.Object{}}} }
	first, create := deletion(), WorkerChange{Change: cache.Change{New: &cache.Object{}}}
	list.add(time.Time{}, first)
	list.add(time.Time{}, create)
	for i := range maxAside - 1 {
		if !list.add(time.Time{}, deletion()) {
			t.Fatalf("delete %d found no room", i)
		}
	}
	if list.add(time.Time{}, deletion()) {
		t.Error("a list that is full of deletes took another")
	}
	if list.find(&first) < 0 || list.find(&create) >= 0 {
		t.Error("the list must keep its first delete, and give up the create")
	}
}
