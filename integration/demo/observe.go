package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/reconq/reconq/integration/internal/testenv"
	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

// runLine matches what the example worker logs at the end of a run.
var runLine = regexp.MustCompile(`^time=(\S+) level=\S+ (msg=(reconciled|failed) key=(\S+) attempt=(\d+) events=(\d+).*)`)

// loggedRun is a run, as its worker logged it.
type loggedRun struct {
	ended             time.Time
	worker, line, key string
	failed            bool
	attempt, events   int
}

// transcript follows the runs that end after it was opened.
type transcript struct {
	workers []worker
	// read counts, for each worker, the runs that were already seen.
	read []int
	runs []loggedRun
}

func (s *stage) openTranscript() *transcript {
	t := &transcript{workers: s.workers}
	for _, w := range s.workers {
		t.read = append(t.read, len(w.Log.Find(runLine)))
	}
	return t
}

// follow prints the runs that have ended since its last call.
func (t *transcript) follow() error {
	var news []loggedRun
	for i, w := range t.workers {
		for _, m := range w.Log.Find(runLine)[t.read[i]:] {
			ended, timeErr := time.Parse(time.RFC3339, m[1])
			attempt, attemptErr := strconv.Atoi(m[5])
			events, eventsErr := strconv.Atoi(m[6])
			if err := errors.Join(timeErr, attemptErr, eventsErr); err != nil {
				return fmt.Errorf("read the log of %s: %w", w.name, err)
			}
			t.read[i]++
			news = append(news, loggedRun{
				ended: ended, worker: w.name, line: m[2], key: m[4],
				failed: m[3] == "failed", attempt: attempt, events: events,
			})
		}
	}
	slices.SortFunc(news, func(a, b loggedRun) int { return a.ended.Compare(b.ended) })
	for _, r := range news {
		quote(r.ended.Format("15:04:05.000") + " " + r.worker + " " + r.line)
	}
	t.runs = append(t.runs, news...)
	return nil
}

// await follows until a site's runs are enough, and returns them.
func (t *transcript) await(ctx context.Context, w site, enough func([]loggedRun) bool) ([]loggedRun, error) {
	var runs []loggedRun
	err := testenv.Eventually(ctx, func(context.Context) error {
		if err := t.follow(); err != nil {
			return err
		}
		runs = slices.DeleteFunc(slices.Clone(t.runs), func(r loggedRun) bool { return r.key != w.key() })
		if !enough(runs) {
			return fmt.Errorf("still waiting after %d runs of %s", len(runs), w.key())
		}
		return nil
	})
	return runs, err
}

func atLeast(n int) func([]loggedRun) bool {
	return func(runs []loggedRun) bool { return len(runs) >= n }
}

func succeeded(runs []loggedRun) bool { return len(runs) > 0 && !runs[len(runs)-1].failed }

// awaitState returns what the broker knows of a site's key, once it is in a state.
func (s *stage) awaitState(ctx context.Context, w site, state reconqv1.KeyState) (*reconqv1.KeyInfo, error) {
	var key *reconqv1.KeyInfo
	err := s.broker.WaitUntil(ctx, func(ctx context.Context) error {
		resp, err := s.broker.operator.GetKey(ctx, &reconqv1.GetKeyRequest{Queue: queueName, Key: w.key()})
		if key = resp.GetKey(); err == nil && key.GetState() != state {
			return fmt.Errorf("%s is in %v, not in %v", w.key(), key.GetState(), state)
		}
		return err
	})
	return key, err
}

// commandSays runs reconq and prints its output, which must hold all that is wanted.
func (s *stage) commandSays(ctx context.Context, args []string, wanted ...string) error {
	quote("$ reconq " + strings.Join(args, " "))
	out, err := exec.CommandContext(ctx, s.reconq, append([]string{"--server", s.broker.server}, args...)...).CombinedOutput()
	quote(string(out))
	if err != nil {
		return fmt.Errorf("reconq %s: %w", args[0], err)
	}
	for _, want := range wanted {
		if !strings.Contains(string(out), want) {
			return fmt.Errorf("reconq %s does not say %q", args[0], want)
		}
	}
	return nil
}
