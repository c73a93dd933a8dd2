package manifest

import (
	"encoding/json"
	"testing"
)

// A spec is stored as JSON, and read again by every broker.
func TestHistoryLimitsSurviveBeingStored(t *testing.T) {
	for history, want := range map[string][2]int64{
		"{}":                           {4 << 20, 10},
		"{maxSize: 0}":                 {0, 10},
		"{maxSize: '0'}":               {0, 10},
		"{maxSize: 65536}":             {64 << 10, 10},
		"{maxSize: 1.048576e+06}":      {1 << 20, 10},
		"{maxSize: 0.1Mi}":             {104858, 10},
		"{maxSize: 1G, runsPerKey: 1}": {1e9, 1},
	} {
		text := []byte(named("q") + "spec: {history: " + history + "}")
		for range 2 {
			queues, err := Parse("q", text)
			if err != nil {
				t.Fatalf("%s: %v", text, err)
			}
			if size, runs := queues[0].Spec.HistoryLimits(); [2]int64{size, int64(runs)} != want {
				t.Errorf("%s gives %d bytes and %d runs, want %v", text, size, runs, want)
			}
			if text, err = json.Marshal(queues[0]); err != nil {
				t.Fatal(err)
			}
		}
	}
}
