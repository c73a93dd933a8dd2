package stage

import (
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/rest"

	"github.com/reconq/reconq/integration/chaos/check"
	"github.com/reconq/reconq/integration/internal/rig"
)

// script answers each request with its next status or error.
type script []any

func (s *script) RoundTrip(*http.Request) (*http.Response, error) {
	next := (*s)[0]
	*s = (*s)[1:]
	if err, failed := next.(error); failed {
		return nil, err
	}
	body := `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"resourceVersion":"7"}}`
	return &http.Response{StatusCode: next.(int), Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(body))}, nil
}

func TestSentIsTheFirstAttemptThatMayHaveCommitted(t *testing.T) {
	refused, cut := syscall.ECONNREFUSED, io.ErrUnexpectedEOF
	for name, tt := range map[string]struct {
		verb    check.Op
		answers script
		sent    time.Duration
	}{
		"turned away":          {check.Edit, script{refused, 403, 503, 200}, 3 * pollEvery},
		"an edit in doubt":     {check.Edit, script{refused, cut, refused, 200}, pollEvery},
		"a server's error":     {check.Edit, script{500, 200}, 0},
		"a create made late":   {check.Create, script{cut, refused, 201}, 2 * pollEvery},
		"a create made before": {check.Create, script{refused, cut, refused, 409}, pollEvery},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var got check.Change
				w, err := newWriter(&rest.Config{Host: "127.0.0.1:1", Transport: &tt.answers}, 1, func(c check.Change) { got = c })
				if err != nil {
					t.Fatal(err)
				}
				start := time.Now()
				if err := w.send(t.Context(), check.Change{Object: "a"}, rig.ConfigMap, tt.verb, map[string]any{}); err != nil {
					t.Fatal(err)
				}
				if got, want := got.Sent.Sub(start), tt.sent; got != want {
					t.Errorf("sent after %v, want %v", got, want)
				}
			})
		})
	}
}
