package cli

import (
	"fmt"
	"strings"
	"testing"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

func TestErrorsAreGroupedByKind(t *testing.T) {
	for want, keysAndErrors := range map[string][]string{
		`2 get "*": 404`:             {"a/web", `get "a/web": 404`, "b/db", `get "b/db": 404`},
		"2 no *-tls in *":            {"shop/web-1", "no web-1-tls in shop", "blog/db", "no db-tls in blog"},
		"2 dial *:443 after *":       {"a", "dial 10.0.0.7:443 after 1m2.5s", "b", "dial 10.1.20.3:443 after 30ms"},
		"2 request * at *":           {"x", "request 123e4567-e89b-12d3-a456-426614174000 at 0xc0ff", "y", "request ffffffff-aaaa-4bbb-8ccc-0123456789ab at 0x1"},
		"2 web server down":          {"n/web", "web server down", "n/db", "web server down"},
		"2 db is down":               {"n/web", "db is down", "n/db", "db is down"},
		"2 status * for *":           {"7", "status 7 for 7", "z", "status 500 for z"},
		"1 cobweb gone|1 cobdb gone": {"web", "cobweb gone", "db", "cobdb gone"},
		"1 timeout|1 refused":        {"a", "timeout", "b", "refused"},
		`2 a\x00b *`:                 {"k", "a\x00b\n1", "l", "a\x00b  2"},
		"2 ":                         {"/", "", "l", ""},
	} {
		var s grouping
		for i := 0; i < len(keysAndErrors); i += 2 {
			s.add(&reconqv1.KeyInfo{Key: keysAndErrors[i], LastError: keysAndErrors[i+1]})
		}
		var got []string
		for _, g := range s.groups {
			got = append(got, fmt.Sprint(g.keys, " ", g.text()))
		}
		wantText(t, strings.Join(got, "|"), want)
	}
}

func TestALateCommonErrorOutlastsManyRareOnes(t *testing.T) {
	const rare = 2 * maxGroups
	letters := func(r rune) rune { return r - '0' + 'p' }
	var s grouping
	for i := range rare {
		s.add(&reconqv1.KeyInfo{Key: "k", Failures: 1, LastError: strings.Map(letters, fmt.Sprint(i))})
		if i >= rare-100 {
			s.add(&reconqv1.KeyInfo{Key: fmt.Sprint(rare - i), Failures: uint32(rare - i), LastError: "common"})
		}
		if len(s.groups) > maxGroups || len(s.index) > 2*maxGroups {
			t.Fatalf("%d groups under %d patterns", len(s.groups), len(s.index))
		}
	}
	s.trim(1)
	g := s.groups[0]
	wantText(t, fmt.Sprintln(g.text(), g.keys, len(g.worst), g.worst[0].GetKey(), s.others), fmt.Sprintln("common 100 5 100", rare))
}
