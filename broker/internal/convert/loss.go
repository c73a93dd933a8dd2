package convert

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// LossMemory is how long a loss is shown.
const LossMemory = 24 * time.Hour

func loss(l queue.Loss, now queue.Time) *pb.Loss {
	if l.At == 0 || now.Sub(l.At) >= LossMemory {
		return nil
	}
	return &pb.Loss{Time: Timestamp(l.At), Message: DescribeLoss(l)}
}

// DescribeLoss says what a store has lost of a queue, and what has been done about it.
func DescribeLoss(l queue.Loss) string {
	var sentences []string
	for _, part := range slices.Sorted(maps.Keys(l.Parts)) {
		// "entries" says only that something was missing, so leave it out if another part says what.
		if part != "entries" || len(l.Parts) == 1 {
			sentences = append(sentences, describePart(part, l.Parts[part]))
		}
	}
	return strings.Join(append(sentences, "Check that Redis's maxmemory-policy is noeviction."), " ")
}

func describePart(part string, n int) string {
	switch part {
	case "records":
		if n == 1 {
			return "Redis lost the record of about 1 key, with its failures, error and cause. That key runs again, and the queue resyncs."
		}
		return fmt.Sprintf("Redis lost the records of about %d keys, with their failures, errors and causes. Each of those keys runs again, and the queue resyncs.", n)
	case "entries":
		return "Redis lost some of the queue's entries, so every key is filed again."
	case "groups":
		return "Redis lost some of the groups' state. Their keys are counted again, but holds and open breakers may be gone."
	case "meta":
		return "Redis lost the queue's counters. Its totals start again, and it resyncs."
	case "spec":
		return "Redis lost the queue's spec. A broker has put it back, and the queue resyncs."
	case "versions":
		return "Redis lost the queue's read versions. The brokers list their watches again, and the queue resyncs."
	}
	entries := "entries"
	if n == 1 {
		entries = "entry"
	}
	return fmt.Sprintf("Redis lost %d %s of the index %q, which is rebuilt from the records. No key is lost.", n, entries, part)
}
