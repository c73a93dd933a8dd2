package mapping

import (
	"slices"
	"time"
)

const (
	// suspectAfter is on how many different objects in a row a mapper may fail before another
	// worker is tried. Fewer may be the objects' fault, and fail on every worker.
	suspectAfter = 3
	// replaceInterval spaces the replacements, should every worker fail.
	replaceInterval = 10 * time.Second
)

// suspicion tells a mapper that fails on everything, as one that cannot read does, from a bad object.
type suspicion struct {
	// failedOn are the objects that the mapper has failed on since its last success.
	failedOn    []string
	nextReplace time.Time
}

// judgeMapper takes the result of one change, and hands the watch to another declarer if it is time.
func (w *watch) judgeMapper(c *Change, r Result) {
	if r.Error == "" {
		w.failedOn = nil
		return
	}
	if key := c.latest().Key(); len(w.failedOn) < suspectAfter && !slices.Contains(w.failedOn, key) {
		w.failedOn = append(w.failedOn, key)
	}
	if len(w.failedOn) < suspectAfter || w.mapper == nil || w.all.Declarers < 2 || w.Clock().Before(w.nextReplace) {
		return
	}
	w.Logger.Warn("a mapper has failed on several objects in a row, so another worker is tried", "watch", w.name, "worker", w.mapper.Name)
	w.suspicion = suspicion{nextReplace: w.Clock().Add(replaceInterval)}
	declarers := declarersOf(w.name, w.workers)
	if len(declarers) == 1 {
		// The others are on other brokers, and one of those takes the claim once this worker has left.
		w.mapper.Move()
		return
	}
	i := slices.IndexFunc(declarers, func(other *Worker) bool { return other.Link == w.mapper.Link })
	w.mapper = declarers[(i+1)%len(declarers)]
}
