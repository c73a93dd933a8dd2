package client

import (
	"log/slog"
	"slices"
)

const (
	maxKinds     = 256
	maxKindBytes = 317
)

// kindList brings a worker's [WatchedKinds] within a broker's limits.
type kindList struct {
	given, valid []string
}

// read returns the kinds to send, sorted. If it has to leave some out, it warns once each time the list changes.
func (l *kindList) read(watched func() []string, log *slog.Logger) []string {
	if watched == nil {
		return nil
	}
	given := slices.Compact(slices.Sorted(slices.Values(watched())))
	if slices.Equal(given, l.given) {
		return l.valid
	}
	valid := slices.DeleteFunc(slices.Clone(given), func(kind string) bool {
		return checkText("the kind", kind, maxKindBytes) != nil
	})
	l.given, l.valid = given, valid[:min(len(valid), maxKinds)]
	if skipped := len(given) - len(l.valid); skipped > 0 {
		log.Warn("Some watched kinds are not compared with the manifest: the limit is 256, each 1 to 317 bytes of text", "skipped", skipped)
	}
	return l.valid
}
