package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

// hostile has a colour change, a title change, C1 CSI, DEL, a bidi override and
// isolate, a line separator and a tag character.
const hostile = "a\x1b[31m\x1b]0;t\a\u009b\x7f\u202e\u2066\u2028\U000e0041\r\nz"

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestPrintable(t *testing.T) {
	for in, want := range map[string]string{
		hostile:           `a\x1b[31m\x1b]0;t\a\u009b\x7f\u202e\u2066\u2028\U000e0041\r\nz`,
		"bad\xff\x9b":     `bad\xff\x9b`,
		`ns/é 日本 "q" \ �`: `ns/é 日本 "q" \ �`,
	} {
		wantText(t, printable(in), want)
	}
}

func TestAge(t *testing.T) {
	for d, want := range map[time.Duration]string{
		-time.Hour: "0s", 0: "0s", 5500 * time.Microsecond: "5ms", 90 * time.Second: "90s",
		200 * time.Second: "3m20s", 5 * time.Hour: "5h", 168 * time.Hour: "7d",
	} {
		wantText(t, age(d), want)
	}
}

func TestShellWord(t *testing.T) {
	wantText(t, shellWord("ns/web-1.a"), "ns/web-1.a")
	wantText(t, shellWord("it's $(x)"), `'it'\''s $(x)'`)
}

func TestBrief(t *testing.T) {
	wantText(t, brief("one\n\ttwo"), "one two")
	wantText(t, brief(strings.Repeat("é", 61)), strings.Repeat("é", 57)+"...")
}

func TestTableKeepsItsWidthsAcrossPages(t *testing.T) {
	var b strings.Builder
	tab := newTable("KEY", "N")
	tab.add("日本語", 1)
	tab.add("e\u0301\t", "")
	for range 2 {
		if err := tab.flush(&b); err != nil {
			t.Fatal(err)
		}
		tab.add("x", 2)
	}
	wantText(t, b.String(), "KEY      N\n日本語   1\ne\u0301\\t      -\nx        2\n")
}

func TestFieldKeepsLinesInItsColumn(t *testing.T) {
	var b strings.Builder
	field(&b, "Empty", "")
	field(&b, "Last error", "boom\r\nState: ok\r\x1b[2K\n")
	wantText(t, b.String(), "Last error:   boom\n              State: ok\\r\\x1b[2K\n")
}

func TestConfirmed(t *testing.T) {
	for answer, want := range map[string]bool{"y\n": true, " YES\r\n": true, "\n": false, "n\n": false, "yellow\n": false, "": false} {
		var asked strings.Builder
		if got := confirmed(strings.NewReader(answer), &asked, "Drop?"); got != want {
			t.Errorf("confirmed(%q) = %v", answer, got)
		}
		wantText(t, asked.String(), "Drop? [y/N] ")
	}
}

func TestTailWriter(t *testing.T) {
	var all strings.Builder
	w := &tailWriter{next: &all}
	start := strings.Repeat("é", tailBytes)
	for _, s := range []string{start, "\xffend\n"} {
		if _, err := w.Write([]byte(s)); err != nil {
			t.Fatal(err)
		}
	}
	wantText(t, all.String(), start+"\xffend\n")
	wantText(t, w.String(), "..."+strings.Repeat("é", (tailBytes-5)/2)+"?end")
}

func TestAbridgedKeepsBothEnds(t *testing.T) {
	side := strings.Repeat("é", 99)
	wantText(t, abridged("a"+side+strings.Repeat("\n.", 50)+side+"z"), "a"+side+" ... "+side+"z")
}

func TestCompletionOffersOnlyPlainNames(t *testing.T) {
	queues := []*reconqv1.Queue{{Name: hostile}, {Name: "a$(x)"}, {Name: "a\n"}, {Name: "a-1.b"}, {Name: "b"}}
	wantText(t, strings.Join(plainNames(queues, (*reconqv1.Queue).GetName, "a"), "|"), "a-1.b")
}
