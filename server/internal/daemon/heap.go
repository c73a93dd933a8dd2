package daemon

import "os"

// heapFloor returns memory to hold on to and never touch, so that it is counted as
// heap without being resident. A broker that caches little has a live heap of a few
// megabytes, and under load would spend a third of its time collecting it. Whoever
// tunes the collector gets no floor.
func heapFloor() []byte {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return nil
	}
	return make([]byte, 16<<20)
}
