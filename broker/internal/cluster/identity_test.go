package cluster

import (
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	"k8s.io/client-go/rest"
)

func TestIdentitiesAreComparedByWhatBothHave(t *testing.T) {
	for _, c := range []struct {
		a, b Identity
		want Relation
	}{
		{Identity{"n", "old"}, Identity{"n", "new"}, Same},
		{Identity{"n", "e"}, Identity{"m", "e"}, Different},
		{Identity{"n", "e"}, Identity{"", "e"}, Same},
		{Identity{"n", "e"}, Identity{"", "f"}, Different},
		{Identity{"n", ""}, Identity{"", "e"}, Unknown},
		{Identity{}, Identity{}, Unknown},
	} {
		if got := ParseIdentity(c.a.Encode()).Compare(c.b); got != c.want || c.b.Compare(c.a) != c.want {
			t.Errorf("%#v and %#v: got %v, want %v", c.a, c.b, got, c.want)
		}
	}
}

// cannedAnswers are what an API server says to the two requests for its identity. A real
// one gives most of them only for a moment, while it starts.
type cannedAnswers struct{ livez, namespace identityAnswer }

func (c cannedAnswers) RoundTrip(r *http.Request) (*http.Response, error) {
	a, header := c.namespace, http.Header{}
	if r.URL.Path == "/prefix/livez" {
		a = c.livez
	}
	if a.classified {
		header.Set(flowcontrolv1.ResponseHeaderMatchedPriorityLevelConfigurationUID, a.level)
	}
	return &http.Response{StatusCode: a.code, Header: header, Body: io.NopCloser(strings.NewReader(`{"metadata":{"uid":"` + a.uid + `"}}`))}, nil
}

func TestOnlyTheExemptLevelIsTakenForAnIdentity(t *testing.T) {
	at := func(code int, level, uid string) identityAnswer { return identityAnswer{code, level, true, uid} }
	for name, c := range map[string]struct {
		cannedAnswers
		want  Identity
		waits bool
	}{
		"no right":             {cannedAnswers{at(200, "e", ""), at(403, "low", "")}, Identity{"", "e"}, false},
		"an administrator":     {cannedAnswers{at(200, "e", ""), at(200, "e", "n")}, Identity{"n", "e"}, false},
		"no priority levels":   {cannedAnswers{identityAnswer{code: 200}, identityAnswer{code: 200, uid: "n"}}, Identity{"n", ""}, false},
		"neither":              {cannedAnswers{identityAnswer{code: 404}, identityAnswer{code: 404}}, Identity{}, false},
		"levels not read yet":  {cannedAnswers{at(500, "", ""), at(200, "", "n")}, Identity{"n", ""}, true},
		"a new cluster":        {cannedAnswers{at(403, "low", ""), at(403, "low", "")}, Identity{}, true},
		"no schema for /livez": {cannedAnswers{at(200, "low", ""), at(403, "low", "")}, Identity{}, true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				v, err := NewVerifier(&rest.Config{Host: "http://127.0.0.1/prefix", Transport: c.cannedAnswers}, slog.New(slog.DiscardHandler))
				if err != nil {
					t.Fatal(err)
				}
				defer v.Close()
				if _, err := v.Identity(t.Context()); errors.Is(err, errStarting) != c.waits {
					t.Errorf("the first answer gave %v", err)
				}
				time.Sleep(startupPatience + 2*probeInterval)
				if got, err := v.Identity(t.Context()); got != c.want || err != nil {
					t.Errorf("got %#v, %v; want %#v", got, err, c.want)
				}
			})
		})
	}
}
