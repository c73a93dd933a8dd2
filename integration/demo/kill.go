package main

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// longestGap allows for a heavily loaded machine, and is still too short for a
// lease to run out or for workers to give up on a silent broker.
const longestGap = 5 * time.Second

func showKill(ctx context.Context, s *stage) error {
	heading("8. A broker is killed, and the work goes on")
	victim := s.brokers[0]
	say("Killing %s, which the first replicas connected to, with SIGKILL. Annotating %s at once.", victim.name, blog.key())
	t, killed := s.openTranscript(), time.Now()
	s.killed = victim.Process
	victim.Kill()
	run, err := touch(ctx, s, t, blog)
	if err != nil {
		return err
	}
	if _, err := s.awaitIdle(ctx); err != nil {
		return err
	}
	if err := t.follow(); err != nil {
		return err
	}
	gap := run.Ended.Sub(killed)
	if err := unharmed(t.runs, gap); err != nil {
		return err
	}
	say("It ran once, %v after the kill, through %s. %s was left alone.", gap.Round(time.Millisecond), s.broker.name, docs.key())
	if len(t.runs) > 1 {
		say("%s had changed just before. The broker had not confirmed its key, so the replica sent that again.", shop.key())
	}
	return nil
}

// unharmed returns an error if the kill cost time, or any run beside that of the one change.
// The shop does not count, since it changed a moment before the kill.
func unharmed(runs []loggedRun, gap time.Duration) error {
	if gap > longestGap {
		return fmt.Errorf("the first run ended %v after the kill", gap)
	}
	if runs = slices.DeleteFunc(slices.Clone(runs), func(r loggedRun) bool { return r.key() == shop.key() }); len(runs) != 1 {
		return fmt.Errorf("one change gave the runs %v", runs)
	}
	return nil
}
