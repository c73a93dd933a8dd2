package daemon

import (
	"fmt"
	"io"
	"log/slog"

	"k8s.io/klog/v2"
)

// newLogger returns the process's logger, which client-go then uses too. Both formats
// quote their values, so users' text cannot forge a line or reach a terminal raw.
func newLogger(w io.Writer, level, format string) (*slog.Logger, error) {
	var least slog.Level
	if least.UnmarshalText([]byte(level)) != nil {
		return nil, fmt.Errorf("--log-level is %q; use debug, info, warn or error", level)
	}
	options := &slog.HandlerOptions{Level: least}
	var log *slog.Logger
	switch format {
	case "text":
		log = slog.New(slog.NewTextHandler(w, options))
	case "json":
		log = slog.New(slog.NewJSONHandler(w, options))
	default:
		return nil, fmt.Errorf("--log-format is %q; use text or json", format)
	}
	klog.SetSlogLogger(log)
	return log, nil
}
