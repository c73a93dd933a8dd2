package checkpoint

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/rule"
)

// TestScripts runs the cases in testdata. Each line is "COMMAND -> ANSWER", and testdata/README
// lists the commands.
func TestScripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no scripts: %v", err)
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, script := range strings.Split(string(text), "\n== ")[1:] {
			name, lines, _ := strings.Cut(script, "\n")
			t.Run(filepath.Base(path)+"/"+name, func(t *testing.T) {
				s := &stage{t: t, now: epoch, trackers: map[string]*Tracker{}}
				for line := range strings.Lines(lines) {
					s.play(strings.TrimSpace(line))
				}
			})
		}
	}
}

var (
	epoch   = time.Unix(1_700_000_000, 0)
	scripts = Followed{Name: "pods", Resource: "pods", BatchSize: 3}
)

// stage is some brokers' trackers of one source, and the store's side of it.
type stage struct {
	t        *testing.T
	now      time.Time
	trackers map[string]*Tracker
	store    storeSide
	saved    storeSide
	// lagging is what the store finds of any lookups, and unlisted makes mapping wait.
	lagging, unlisted bool
}

type storeSide struct{ checkpoint, count Stored }

func (s *stage) play(line string) {
	if line == "" || line[0] == '#' {
		return
	}
	command, want, checked := strings.Cut(line, " -> ")
	words := strings.Fields(command)
	var got string
	if len(words[0]) == 1 {
		got = s.playBroker(words[0], words[1], words[2:])
	} else {
		got = s.playWorld(words[0], words[1:])
	}
	if checked && got != want {
		s.t.Fatalf("%s\ngot: %s", line, got)
	}
}

func (s *stage) playWorld(command string, args []string) string {
	switch command {
	case "start":
		for _, name := range args[1:] {
			for _, step := range []string{"observe", "rewind", "list " + args[0], "drain"} {
				s.play(name + " " + step)
			}
		}
	case "at":
		d, err := time.ParseDuration(args[0])
		if err != nil {
			s.t.Fatal(err)
		}
		s.now = epoch.Add(d)
	case "save":
		s.saved = s.store
	case "rollback":
		s.store = s.saved
	case "flush":
		s.store = storeSide{}
	case "index":
		s.lagging, s.unlisted = args[0] == "lagging", args[0] == "unlisted"
	case "checkpoint":
		return orNone(s.store.checkpoint.Version)
	default:
		s.t.Fatalf("no such command: %s", command)
	}
	return ""
}

func (s *stage) playBroker(name, command string, args []string) string {
	if s.trackers[name] == nil {
		s.trackers[name] = NewTracker(scripts, Leftovers{})
	}
	t := s.trackers[name]
	switch command {
	case "observe":
		t.Observe(s.now, s.store.checkpoint.Progress, s.store.count.Version)
	case "state":
	case "rewind":
		return orNone(t.Rewind())
	case "list", "watch":
		t.Read(s.now, parseUpdate(command == "list", args))
	case "send":
		answer, _ := s.send(t, slices.Contains(args, "unanswered"))
		return answer
	case "drain":
		var answers []string
		for moved := true; moved; {
			var answer string
			if answer, moved = s.send(t, false); answer != "none" {
				answers = append(answers, answer)
			}
		}
		return orNone(strings.Join(answers, "; "))
	case "probe":
		checkpoint, ok := t.WantsProbe(s.now)
		if ok {
			t.Probed(checkpoint, strings.Trim(args[0], "?"))
		}
		return orNone(checkpoint)
	case "forget":
		f, ok := t.WantsForget()
		if !ok {
			return "none"
		}
		if s.store.checkpoint.Forgets(queue.TimeOf(s.now), &f) {
			s.store.checkpoint = Stored{}
		}
		t.Forgot()
	case "replace":
		s.trackers[name] = NewTracker(scripts, t.End())
	case "room":
		return fmt.Sprint(t.Room())
	default:
		s.t.Fatalf("no such command: %s", command)
	}
	return s.trackers[name].State().String()
}

// send answers with the verdict, the events that the store took, and any resync that it started.
func (s *stage) send(t *Tracker, unanswered bool) (text string, moved bool) {
	b, ok := t.Next(s.now, s)
	if !ok {
		return "none", false
	}
	stored := map[string]*Stored{"": {}, scripts.Name: &s.store.checkpoint, CountName(scripts.Name): &s.store.count}[b.Source]
	answer, taken := stored.Apply(queue.TimeOf(s.now), &b, s.lagging && len(b.Lookups) > 0)
	text = answer.Verdict.String()
	for _, e := range b.Events {
		if taken && answer.Took(&b, &e) {
			text += " " + e.Key + "@" + e.Cause.Version
		}
	}
	if taken && !b.Pass.More && b.Resync == ResyncNow {
		text += " resync"
	}
	return text, !unanswered && t.Answered(s.now, &b, &answer)
}

// parseUpdate reads a version, and then objects and changes.
func parseUpdate(listed bool, args []string) *cache.Update {
	u := &cache.Update{Listed: listed, Version: strings.Trim(args[0], "?")}
	object := func(keys, version string) *cache.Object {
		if keys == "" {
			return nil
		}
		return &cache.Object{Name: keys, Version: version}
	}
	for _, word := range args[1:] {
		word, version, _ := strings.Cut(word, "@")
		old, now, isChange := strings.Cut(word, ">")
		switch {
		case word == "restored":
			u.Restored = true
		case listed && !isChange:
			u.Objects = append(u.Objects, object(word, version))
		case listed:
			u.Changes = append(u.Changes, cache.Change{Old: object(old, ""), New: object(now, ""), Version: u.Version})
		default:
			u.Changes = append(u.Changes, cache.Change{Old: object(old, ""), New: object(now, version), Version: version})
		}
	}
	return u
}

func (s *stage) Lookups() ([]Position, bool) { return []Position{{Source: "other"}}, !s.unlisted }

func (s *stage) Map(changes []cache.Change) (all []rule.Mapped) {
	for _, c := range changes {
		all = append(all, s.MapListed(c))
	}
	return all
}

// MapListed gives a key for each letter of the old and the new object's name.
func (*stage) MapListed(c cache.Change) (m rule.Mapped) {
	var keys []string
	for _, o := range []*cache.Object{c.Old, c.New} {
		if o != nil {
			keys = append(keys, strings.Split(strings.Trim(o.Name, "_"), "")...)
		}
	}
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		m.Events = append(m.Events, queue.Event{Key: key, Cause: queue.Cause{Version: c.Version}})
	}
	return m
}

func orNone(text string) string {
	if text == "" {
		return "none"
	}
	return text
}

func TestRetireWaitsForOtherBrokersAndForTheStore(t *testing.T) {
	var contact Contact
	reach := func(from, to time.Duration) {
		for d := from; d <= to; d += time.Second {
			contact.Reached(epoch.Add(d))
		}
	}
	expect := func(when string, unused time.Duration, want bool) {
		t.Helper()
		if f, got := contact.Retire("pods", Use{Progress{Version: "5"}, unused}, ShortGrace); got != want || f.UnusedFor != ShortGrace || f.Version != "5" {
			t.Errorf("%s: got %+v, %t; want a conditional request, %t", when, f, got, want)
		}
	}
	reach(0, time.Minute)
	expect("while another broker uses it", time.Second, false)
	expect("once none does", ShortGrace, true)
	reach(2*time.Minute, 2*time.Minute+ShortGrace-time.Second)
	expect("just after an outage of the store", time.Minute, false)
	reach(2*time.Minute+ShortGrace, 2*time.Minute+ShortGrace)
	expect("once others have had time to return", time.Minute, true)
}
