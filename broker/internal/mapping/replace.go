package mapping

import "time"

const (
	// suspectAfter is how many changes in a row a mapper may fail on, tries of the same one
	// included, before another worker is tried.
	suspectAfter = 8
	// replaceInterval is the least time between two replacements, in case the fault is an object's and every
	// worker fails on it.
	replaceInterval = 10 * time.Second
)

// suspicion notices a mapper that fails on everything, as one that cannot read does.
type suspicion struct {
	failuresInARow int
	nextReplace    time.Time
}

// judgeMapper takes the result of one change, and sends the mapper away if it is time. Another
// declarer then takes the watch: one on this broker, or one that another broker lends.
func (w *declaredWatch) judgeMapper(r ChangeResult) {
	if w.failuresInARow++; r.Error == "" {
		w.failuresInARow = 0
	}
	if w.failuresInARow >= suspectAfter && w.mapper != nil && w.all.Declarers > 1 && !w.Clock().Before(w.nextReplace) {
		w.Logger.Warn("a mapper keeps failing, so another worker is tried", "watch", w.name, "worker", w.mapper.Name)
		w.suspicion = suspicion{nextReplace: w.Clock().Add(replaceInterval)}
		w.mapper.Move()
	}
}
