package client_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/reconq/reconq/client"
)

// secondRun returns the delivery that follows a run which panics after it has written.
func secondRun(t *testing.T, c *client.Client, key string, write func(context.Context)) (second client.Delivery) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if err := c.Enqueue(ctx, "jobs", client.Event{Key: key}); err != nil {
		t.Fatal(err)
	}
	if err := c.Work(ctx, "jobs", func(ctx context.Context, d client.Delivery) (client.Result, error) {
		if d.Key == key && d.Attempt == 1 {
			write(ctx)
			panic("after the write")
		}
		if d.Key == key {
			second = d
			cancel()
		}
		return client.Result{}, nil
	}); err != nil {
		t.Fatal(err)
	}
	return second
}

func TestReportedWritesReachTheNextRun(t *testing.T) {
	c, stop := connect()
	defer stop()
	client.ReportWrite(t.Context(), "pods", "1000")
	d := secondRun(t, c, "versioned", func(ctx context.Context) {
		for _, version := range []string{"9", "11", "10"} {
			client.ReportWrite(ctx, "pods", version)
		}
	})
	if diff := cmp.Diff(map[string]string{"pods": "11"}, d.ReadVersions); diff != "" || d.ReadLive {
		t.Errorf("ReadLive is %v, and the versions differ by:\n%s", d.ReadLive, diff)
	}
	for key, write := range map[string]func(context.Context){
		"no version":   func(ctx context.Context) { client.ReportWrite(ctx, "pods", "") },
		"bad resource": func(ctx context.Context) { client.ReportWrite(ctx, "\xff", "1") },
		"too many": func(ctx context.Context) {
			for i := range 65 {
				client.ReportWrite(ctx, fmt.Sprint("r", i), "1")
			}
		},
	} {
		if !secondRun(t, c, key, write).ReadLive {
			t.Errorf("%s: the next run need not read live", key)
		}
	}
}

func TestEnqueuedVersionsSurviveMerging(t *testing.T) {
	c, stop := connect()
	defer stop()
	versions := func(stem, n int) map[string]string {
		m := map[string]string{}
		for i := range n {
			m[fmt.Sprint("r", stem, "-", i)] = "7"
		}
		return m
	}
	var calls sync.WaitGroup
	for i := range 6 {
		calls.Go(func() {
			if err := c.Enqueue(t.Context(), "jobs", client.Event{Key: "a", ReadVersions: versions(i, 40)}); err != nil {
				t.Error(err)
			}
		})
	}
	calls.Wait()
	if got := len(secondRun(t, c, "b", func(context.Context) {}).ReadVersions); got != 240 {
		t.Errorf("the queue has %d versions, want 240", got)
	}
	for want, bad := range map[string]map[string]string{"the limit is 64": versions(0, 65), "must be 1 to 64 digits": {"pods": "x"}, "not a resource": {"Pod": "1"}} {
		if err := c.Enqueue(t.Context(), "jobs", client.Event{Key: "a", ReadVersions: bad}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
