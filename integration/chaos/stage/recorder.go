package stage

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"sync"
	"time"

	"github.com/reconq/reconq/integration/chaos/check"
	"github.com/reconq/reconq/integration/internal/rig/history"
	"github.com/reconq/reconq/integration/internal/testenv"
)

// recorder gathers the queues' histories. It is safe for concurrent use.
type recorder struct {
	mu sync.Mutex
	// common is what the queues share.
	common    check.History
	faults    []fault
	sightings map[queue][]check.Sighting
	quiets    map[queue][]check.Quiet
	// files are those of the workers, by path.
	files map[string]*runsFile
	logs  []*testenv.Log
}

// runsFile is what one worker has reported.
type runsFile struct {
	queue   queue
	reports []history.Run
	// read is how many bytes of the file are in reports.
	read int64
}

func newRecorder() *recorder {
	return &recorder{sightings: map[queue][]check.Sighting{}, quiets: map[queue][]check.Quiet{}, files: map[string]*runsFile{}}
}

func appendTo[T any](r *recorder, list *[]T, item T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	*list = append(*list, item)
}

func appendFor[T any](r *recorder, lists map[queue][]T, q queue, item T) {
	r.mu.Lock()
	defer r.mu.Unlock()
	lists[q] = append(lists[q], item)
}

func (r *recorder) change(c check.Change)              { appendTo(r, &r.common.Changes, c) }
func (r *recorder) fault(f fault)                      { appendTo(r, &r.faults, f) }
func (r *recorder) sighting(q queue, s check.Sighting) { appendFor(r, r.sightings, q, s) }
func (r *recorder) quiet(q queue, point check.Quiet)   { appendFor(r, r.quiets, q, point) }
func (r *recorder) crash(text string)                  { appendTo(r, &r.common.Crashes, text) }
func (r *recorder) watchLog(log *testenv.Log)          { appendTo(r, &r.logs, log) }

// follow creates a file for a queue's worker to append its runs to.
func (r *recorder) follow(q queue, path string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.files[path] = &runsFile{queue: q}
	return os.WriteFile(path, nil, 0o600)
}

// endRuns ends the open runs in the file of a process that has died. A broker has none.
func (r *recorder) endRuns(path string, at time.Time) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	file := r.files[path]
	if file == nil {
		return nil
	}
	err := file.readReports(path)
	for _, run := range history.Merge(file.reports) {
		if !run.Ended() {
			run.End, run.Error = at, "the worker was killed"
			file.reports = append(file.reports, run)
		}
	}
	return err
}

func (f *runsFile) readReports(path string) error {
	text, err := readFrom(path, f.read)
	if err != nil {
		return err
	}
	for line := range bytes.Lines(text[:bytes.LastIndexByte(text, '\n')+1]) {
		f.read += int64(len(line))
		// A kill can cut a report short, and the next process then writes on behind it.
		line = line[max(0, bytes.LastIndex(line, []byte(`{"Queue":`))):]
		var run history.Run
		if err := json.Unmarshal(line, &run); err != nil {
			return fmt.Errorf("read %s: %w", path, err)
		}
		f.reports = append(f.reports, run)
	}
	return nil
}

func readFrom(path string, offset int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if _, err := file.Seek(offset, io.SeekStart); err != nil {
		return nil, err
	}
	return io.ReadAll(file)
}

var (
	gapLine      = regexp.MustCompile(`^time=(\S+) .*the history since the checkpoint is gone.* queue=(\S+).* source=(\S+) checkpoint=(\d+) listed=(\d+)`)
	unmappedLine = regexp.MustCompile(`^time=(\S+) .*(?:which is set aside|resyncing, because no worker declares).* queue=(\S+)`)
	lossLine     = regexp.MustCompile(`^time=(\S+) .*the store has lost a part of the queue.* queue=(\S+)`)
)

// history returns all that has happened to a queue so far.
func (r *recorder) history(q queue) (*check.History, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	h := r.common
	h.Queue, h.Stateless, h.LeaseTTL, h.Sightings, h.Quiets = q.name, q.stateless, leaseTTL, r.sightings[q], r.quiets[q]
	h.Groups = q.groups
	for _, f := range r.faults {
		f.Loss = f.losses[q]
		h.Faults = append(h.Faults, f.Fault)
	}
	var errs []error
	var reports []history.Run
	for path, file := range r.files {
		if file.queue == q {
			errs = append(errs, file.readReports(path))
			reports = append(reports, file.reports...)
		}
	}
	h.Runs = history.Merge(reports)
	for _, log := range r.logs {
		errs = append(errs, readLog(&h, log))
	}
	return &h, errors.Join(errs...)
}

// readLog adds to a history what a broker has said about its queue.
func readLog(h *check.History, log *testenv.Log) error {
	var errs []error
	for _, match := range log.Find(gapLine) {
		if match[2] == h.Queue && isForSource(match[3]) {
			at, atErr := time.Parse(time.RFC3339, match[1])
			from, fromErr := strconv.ParseUint(match[4], 10, 64)
			to, toErr := strconv.ParseUint(match[5], 10, 64)
			errs, h.Gaps = append(errs, atErr, fromErr, toErr), append(h.Gaps, check.Gap{At: at, From: from, To: to})
		}
	}
	for line, times := range map[*regexp.Regexp]*[]time.Time{unmappedLine: &h.Unmapped, lossLine: &h.LossReports} {
		for _, match := range log.Find(line) {
			if match[2] == h.Queue {
				at, err := time.Parse(time.RFC3339, match[1])
				errs, *times = append(errs, err), append(*times, at)
			}
		}
	}
	return errors.Join(errs...)
}
