package daemon

import (
	"log/slog"
	"strings"
	"testing"
)

func TestABadOTLPEndpointIsRefusedAndNotQuoted(t *testing.T) {
	for endpoint, want := range map[string]string{
		"127.0.0.1:4317":                      "write it as http://HOST:PORT",
		"grpc://user:secret@127.0.0.1:4317":   "write it as http://HOST:PORT",
		"http://user:secret%zz@127.0.0.1":     "write it as http://HOST:PORT",
		"http://user:secret@127.0.0.1:4317":   "OTEL_EXPORTER_OTLP_HEADERS",
		"https://127.0.0.1:4317?token=secret": "OTEL_EXPORTER_OTLP_HEADERS",
		"https://127.0.0.1:4317/secret":       "only a host and a port",
		"https://127.0.0.1":                   "no port",
	} {
		_, _, err := startTraces(t.Context(), endpoint, slog.New(slog.DiscardHandler))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want %q and no secret", endpoint, err, want)
		}
	}
}

func TestMalformedOTLPHeadersAreLoggedWithoutTheirText(t *testing.T) {
	t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "Bearer secret")
	var log strings.Builder
	// No span is made, so nothing is dialed.
	_, stop, err := startTraces(t.Context(), "http://127.0.0.1:0", slog.New(slog.NewTextHandler(&log, nil)))
	if err != nil {
		t.Fatal(err)
	}
	stop()
	if !strings.Contains(log.String(), "headers") || strings.Contains(log.String(), "secret") {
		t.Errorf("the log is %q", log.String())
	}
}
