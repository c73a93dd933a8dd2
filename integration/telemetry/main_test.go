// Package telemetry tests the metrics and traces of real brokers.
package telemetry

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/reconq/reconq/integration/internal/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// samples are values by series, such as `reconq_queue_paused{queue="q"}`.
type samples map[string]float64

// scrape returns the sum over brokers.
func scrape(t *testing.T, brokers ...*rig.Broker) samples {
	t.Helper()
	sum := samples{}
	for _, b := range brokers {
		status, body := b.Get("/metrics")
		if status != http.StatusOK {
			t.Fatalf("/metrics answers %d: %s", status, body)
		}
		for line := range strings.Lines(body) {
			if strings.HasPrefix(line, "#") {
				continue
			}
			space := strings.LastIndexByte(line, ' ')
			value, err := strconv.ParseFloat(strings.TrimSpace(line[space:]), 64)
			rig.Must(t, err)
			sum[line[:space]] += value
		}
	}
	return sum
}

// mention returns the series that contain a text.
func (s samples) mention(text string) (series []string) {
	for name := range s {
		if strings.Contains(name, text) {
			series = append(series, name)
		}
	}
	return series
}

// waitFor waits until the sum over brokers has the given series and values.
func waitFor(t *testing.T, want samples, brokers ...*rig.Broker) (got samples) {
	t.Helper()
	rig.Eventually(t, func(context.Context) error {
		got = scrape(t, brokers...)
		for series, value := range want {
			if v, ok := got[series]; !ok || v != value {
				return fmt.Errorf("%s is %v (present: %v), want %v", series, v, ok, value)
			}
		}
		return nil
	})
	return got
}

func waitAbove(t *testing.T, series string, least float64, brokers ...*rig.Broker) {
	t.Helper()
	rig.Eventually(t, func(context.Context) error {
		if got := scrape(t, brokers...)[series]; got <= least {
			return fmt.Errorf("%s is %v, want more than %v", series, got, least)
		}
		return nil
	})
}
