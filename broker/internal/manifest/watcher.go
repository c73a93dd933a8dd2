package manifest

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"time"
)

// pollInterval is how often a Watcher looks. Reading the files works the same for
// an editor's rename, a ConfigMap's symlink swap and a network mount, each of which
// file notifications report differently or not at all.
const pollInterval = 400 * time.Millisecond

// Watcher loads a path again whenever its content changes.
type Watcher struct {
	path   string
	loaded fingerprint
}

// NewWatcher returns a watcher, and what Load gives now.
func NewWatcher(path string) (*Watcher, []ReconcileQueue, error) {
	w := &Watcher{path: path, loaded: fingerprintOf(path)}
	queues, err := Load(path)
	return w, queues, err
}

// Run passes Load's result to onChange after each change, until ctx ends. A change
// counts once two looks agree, so a save in progress is not taken for an edit.
func (w *Watcher) Run(ctx context.Context, onChange func([]ReconcileQueue, error)) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for last := w.loaded; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		seen := fingerprintOf(w.path)
		if seen == last && seen != w.loaded {
			if queues, err := Load(w.path); fingerprintOf(w.path) == seen {
				w.loaded = seen
				onChange(queues, err)
			}
		}
		last = seen
	}
}

// fingerprint differs when what Load would read differs.
type fingerprint [sha256.Size]byte

func fingerprintOf(path string) fingerprint {
	h, paths := sha256.New(), []string{path}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		paths, err = filesIn(path)
		_, _ = fmt.Fprintln(h, err)
	}
	for _, path := range paths {
		var data []byte
		// A pipe, such as /dev/stdin, can be read only once, and so never changes.
		info, err := os.Stat(path)
		if err == nil && info.Mode().IsRegular() {
			data, err = readHead(path, maxFileBytes+1)
		}
		_, _ = fmt.Fprintf(h, "%q %v %d %s", path, err, len(data), data)
	}
	return fingerprint(h.Sum(nil))
}
