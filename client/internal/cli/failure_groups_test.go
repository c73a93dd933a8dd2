package cli

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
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

func TestNumbersAreThoseOfTheRegularExpression(t *testing.T) {
	number := regexp.MustCompile(`(?i)[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|\b0x[\da-f]+|\b[\da-f]{12,}\b|` +
		`(?:\d+(?:\.\d+)?(?:[nuµm]?s|m|h))+\b|\d+(?:\.\d+)*`)
	pieces := strings.Split("0|1|42|0x|0X|.|.5|-| |_|a|F|g|é|\xff|s|S|m|M|h|n|u|µ|μ|ms|abcdef|012345|123e4567-E89b-12d3-a456-|426614174000", "|")
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		var text string
		for range 1 + random.IntN(10) {
			text += pieces[random.IntN(len(pieces))]
		}
		var want []span
		for _, match := range number.FindAllStringIndex(text, -1) {
			want = append(want, span{match[0], match[1]})
		}
		if got := numberSpans(text); !slices.Equal(got, want) {
			t.Fatalf("in %q: got %v, want %v", text, got, want)
		}
	}
}

func TestALongErrorIsGroupedInFewAllocations(t *testing.T) {
	k := &reconqv1.KeyInfo{Key: "ns/a", LastError: strings.Repeat("subnet[3]: timeout after 1m30s ", 64)}
	var s grouping
	if n := testing.AllocsPerRun(10, func() { s.add(k) }); n > 30 {
		t.Errorf("an error with 128 numbers takes %v allocations", n)
	}
}
