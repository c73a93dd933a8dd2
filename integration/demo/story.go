package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	// notServed is a queue's reason while the cluster lacks one of its kinds.
	notServed  = "NotServed"
	burstEdits = 20
	// A machine that stalls for the debounce's second splits a burst, and rightly
	// so. One that is split this many times was not merged.
	burstTries = 3
	// initialDelay is that of queue.yaml. After shownFailures the next retry is 8s
	// away, which leaves time to explain the key and to fix it.
	initialDelay  = time.Second
	shownFailures = 4
)

var (
	blog   = site{name: "blog", title: "Blog", theme: "light"}
	shop   = site{name: "shop", title: "Shop", theme: "neon"}
	others = []site{{name: "docs", title: "Docs", theme: "light"}, {name: "wiki", title: "Wiki", theme: "dark"}}
)

func tell(ctx context.Context, s *stage) error {
	scenes := []func(context.Context, *stage) error{showLateCRD, showBurst, showBackoff, showExplain, showFix}
	if len(s.brokers) > 1 {
		scenes = append(scenes, showKill)
	}
	for _, scene := range scenes {
		if err := scene(ctx, s); err != nil {
			return err
		}
	}
	return nil
}

func showLateCRD(ctx context.Context, s *stage) error {
	heading("1. A queue waits for its CRD")
	say("The cluster does not know Websites yet. The indented lines are real output.")
	pending, err := s.awaitQueue(ctx, func(q *reconqv1.Queue) bool {
		return q.GetStatus().GetReason() == notServed && q.GetWorkers() == workerCount
	})
	if err != nil {
		return err
	}
	if err := s.commandSays(ctx, []string{"queues"}, "pending", notServed); err != nil {
		return err
	}
	say("The broker's reason: %s", pending.GetStatus().GetMessage())

	crd, err := os.ReadFile(filepath.Join(s.root, exampleDir, "crd.yaml"))
	if err != nil {
		return err
	}
	say("Installing the CRD, and restarting nothing.")
	began := time.Now()
	if err := s.apiServer.InstallCRD(ctx, crd); err != nil {
		return err
	}
	// The resync that follows a queue's first list would add its own events to the story.
	_, err = s.awaitQueue(ctx, func(q *reconqv1.Queue) bool {
		return q.GetStatus().GetState() == reconqv1.QueueState_QUEUE_STATE_ACTIVE && !q.GetResyncing()
	})
	if err != nil {
		return err
	}
	say("The queue was active %.1fs later:", time.Since(began).Seconds())
	return s.commandSays(ctx, []string{"queues"}, "active")
}

func showBurst(ctx context.Context, s *stage) error {
	heading("2. A burst of edits is one run")
	say("Creating the Website %s.", blog.key())
	if _, err := publish(ctx, s, s.openTranscript(), blog); err != nil {
		return err
	}

	for try := range burstTries {
		say("Editing it %d times in a row.", burstEdits)
		t, edited := s.openTranscript(), blog
		for i := range burstEdits {
			edited.title = fmt.Sprintf("Blog, draft %d", try*burstEdits+i+1)
			if err := s.write(ctx, edited); err != nil {
				return err
			}
		}
		runs, err := t.await(ctx, blog, func(runs []loggedRun) bool { return countEvents(runs) >= burstEdits })
		if err != nil {
			return err
		}
		page, err := finished(ctx, s, edited)
		if err != nil {
			return err
		}
		if len(runs) == 1 {
			say("%d events gave one run, and its ConfigMap has the last edit:", runs[0].events)
			quote(page)
			return nil
		}
		say("That took %d runs, as it does when the machine stalls between two edits.", len(runs))
	}
	return fmt.Errorf("none of %d bursts was merged into one run", burstTries)
}

func countEvents(runs []loggedRun) (n int) {
	for _, r := range runs {
		n += r.events
	}
	return n
}

func showBackoff(ctx context.Context, s *stage) error {
	heading("3. A failing key backs off, and the others flow")
	say("Creating %s with a theme that does not exist.", shop.key())
	t := s.openTranscript()
	if err := s.write(ctx, shop); err != nil {
		return err
	}
	if _, err := t.await(ctx, shop, atLeast(shownFailures-1)); err != nil {
		return err
	}

	say("Creating %d more Websites meanwhile.", len(others))
	var flowed time.Time
	for _, w := range others {
		run, err := publish(ctx, s, t, w)
		if err != nil {
			return err
		}
		flowed = run.ended
	}
	// However slow the machine, the scene ends on a retry that the others did not wait for.
	runs, err := t.await(ctx, shop, func(runs []loggedRun) bool {
		return len(runs) >= shownFailures && runs[len(runs)-1].ended.After(flowed)
	})
	if err != nil {
		return err
	}
	gaps, err := backoffs(runs)
	if err != nil {
		return err
	}
	say("Its retries came after %s. The other keys ran in between.", strings.Join(gaps, ", "))
	return nil
}

// backoffs returns the gaps between a key's runs, or an error unless they are
// consecutive failures, each at least its backoff after the one before.
func backoffs(runs []loggedRun) (gaps []string, err error) {
	for i, r := range runs {
		if !r.failed || r.attempt != i+1 {
			return nil, fmt.Errorf("run %d of %s should be failed attempt %d: %s", i+1, r.key, i+1, r.line)
		}
		if i == 0 {
			continue
		}
		gap, backoff := r.ended.Sub(runs[i-1].ended), initialDelay<<(i-1)
		if gap < backoff {
			return nil, fmt.Errorf("attempt %d of %s came after %v, and its backoff is %v", r.attempt, r.key, gap, backoff)
		}
		gaps = append(gaps, fmt.Sprintf("%.1fs", gap.Seconds()))
	}
	return gaps, nil
}

func showExplain(ctx context.Context, s *stage) error {
	heading("4. Why is this key here?")
	if _, err := s.awaitState(ctx, shop, reconqv1.KeyState_KEY_STATE_WAITING); err != nil {
		return err
	}
	return s.commandSays(ctx, []string{"explain", queueName, shop.key()}, "waiting (backoff)", shop.theme)
}

func showFix(ctx context.Context, s *stage) error {
	heading("5. The fix does not wait for the backoff")
	key, err := s.awaitState(ctx, shop, reconqv1.KeyState_KEY_STATE_WAITING)
	if err != nil {
		return err
	}
	fixed := shop
	fixed.theme = "dark"
	say("Setting the theme of %s to %s.", fixed.key(), fixed.theme)
	edited := time.Now()
	run, err := publish(ctx, s, s.openTranscript(), fixed)
	if err != nil {
		return err
	}
	due := key.GetDueTime().AsTime()
	if run.attempt != 1 || !run.ended.Before(due) {
		return fmt.Errorf("the fix ran as attempt %d at %v, and the retry was due at %v", run.attempt, run.ended, due)
	}
	say("It was done %v after the edit, and %.1fs before its retry was due. No key is left:",
		run.ended.Sub(edited).Round(time.Millisecond), due.Sub(run.ended).Seconds())
	if err := s.commandSays(ctx, []string{"queues"}, queueName); err != nil {
		return err
	}
	resp, err := s.broker.operator.ListKeys(ctx, &reconqv1.ListKeysRequest{Queue: queueName})
	if keys := resp.GetKeys(); len(keys) > 0 {
		return fmt.Errorf("keys are left in the queue: %v", keys)
	}
	return err
}

// publish writes a site, and returns the run that published it.
func publish(ctx context.Context, s *stage, t *transcript, w site) (loggedRun, error) {
	if err := s.write(ctx, w); err != nil {
		return loggedRun{}, err
	}
	runs, err := t.await(ctx, w, succeeded)
	if err != nil {
		return loggedRun{}, err
	}
	_, err = finished(ctx, s, w)
	return runs[len(runs)-1], err
}

// finished waits for a site's key to leave the queue, and returns its page.
func finished(ctx context.Context, s *stage, w site) (string, error) {
	if _, err := s.awaitState(ctx, w, reconqv1.KeyState_KEY_STATE_ABSENT); err != nil {
		return "", err
	}
	return s.published(ctx, w)
}
