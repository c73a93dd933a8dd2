package cli

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
	"google.golang.org/protobuf/types/known/timestamppb"
	"k8s.io/apimachinery/pkg/util/duration"
)

// none fills a cell that has no value.
const none = "-"

// printable spells out, as Go escapes, whatever a terminal would obey or hide:
// control and format characters (bidi overrides among them) and invalid bytes.
func printable(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if unicode.IsGraphic(r) && (r != utf8.RuneError || size > 1) {
			b.WriteString(s[:size])
		} else {
			quoted := strconv.Quote(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		}
		s = s[size:]
	}
	return b.String()
}

// brief fits an error on part of a line.
func brief(s string) string {
	const most = 60
	runes := []rune(strings.Join(strings.Fields(s), " "))
	if len(runes) > most {
		return string(runes[:most-3]) + "..."
	}
	return string(runes)
}

// abridged fits an error on a line or two. It keeps both ends: the cause is often last.
func abridged(s string) string {
	const half = 100
	runes := []rune(strings.Join(strings.Fields(s), " "))
	if len(runes) > 2*half+len(" ... ") {
		return string(runes[:half]) + " ... " + string(runes[len(runes)-half:])
	}
	return string(runes)
}

var plainWord = regexp.MustCompile(`^[\w./:@+-]+$`)

// shellWord quotes s for a command that the user may paste into a shell.
func shellWord(s string) string {
	if plainWord.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// target is the arguments of a command that names a queue and a key or group.
func target(queue, name string) string {
	args := shellWord(queue) + " " + shellWord(name)
	if strings.HasPrefix(name, "-") {
		return "-- " + args
	}
	return args
}

// age writes a duration as kubectl does, but keeps milliseconds, where most backoffs start.
func age(d time.Duration) string {
	if d >= time.Millisecond && d < time.Second {
		return d.Truncate(time.Millisecond).String()
	}
	return duration.HumanDuration(max(d, 0))
}

// relative places t before or after now: "5m ago" or "in 5m".
func relative(t *timestamppb.Timestamp, now time.Time) string {
	d := t.AsTime().Sub(now)
	if d > 0 {
		return "in " + age(d)
	}
	return age(-d) + " ago"
}

// moment is relative, with the time itself for matching against logs.
func moment(t *timestamppb.Timestamp, now time.Time) string {
	if t == nil {
		return ""
	}
	return fmt.Sprintf("%s (%s)", relative(t, now), t.AsTime().Format(time.RFC3339))
}

// since says how long something that began at t has lasted.
func since(t *timestamppb.Timestamp, now time.Time) string {
	if t == nil {
		return ""
	}
	return fmt.Sprintf("for %s (since %s)", age(now.Sub(t.AsTime())), t.AsTime().Format(time.RFC3339))
}

// word turns an enum value such as KEY_STATE_READY into "ready".
func word(value fmt.Stringer) string {
	name := value.String()
	return strings.ToLower(name[strings.LastIndex(name, "_")+1:])
}

func count[N int | uint32 | uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// qualified is "text (detail)", or text alone.
func qualified(text, detail string) string {
	if detail == "" {
		return text
	}
	return text + " (" + detail + ")"
}

// say writes one line.
func say(w io.Writer, format string, args ...any) error {
	_, err := fmt.Fprintln(w, printable(fmt.Sprintf(format, args...)))
	return err
}

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}
