package main

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/proto"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

// longestGap allows for a heavily loaded machine, and is still too short for a
// lease to run out or for workers to give up on a silent broker.
const longestGap = 5 * time.Second

var news = site{name: "news", title: "News", theme: "light"}

func showKill(ctx context.Context, s *stage) error {
	heading("6. A broker is killed, and the work goes on")
	victim := s.brokers[0]
	before, err := s.broker.queue(ctx)
	if err != nil {
		return err
	}
	say("Killing %s, which the workers connected to, with SIGKILL. Creating %s at once.", victim.name, news.key())
	t, killed := s.openTranscript(), time.Now()
	s.killed = victim.Process
	victim.Kill()
	run, err := publish(ctx, s, t, news)
	if err != nil {
		return err
	}
	gap := run.ended.Sub(killed)
	say("It was published %v after the kill, through %s. Editing it, too.", gap.Round(time.Millisecond), s.broker.name)

	// The edit's debounce gives a second in which needless runs would show.
	edited := news
	edited.title = "More news"
	if _, err := publish(ctx, s, s.openTranscript(), edited); err != nil {
		return err
	}
	after, err := s.broker.queue(ctx)
	if err != nil {
		return err
	}
	const changes = 2
	if err := unharmed(before, after, changes, gap); err != nil {
		return err
	}
	say("Nothing ran again: %d changes gave %d runs, and the other Websites were left alone.", changes, leasesBetween(before, after))
	return nil
}

func leasesBetween(before, after *reconqv1.Queue) uint64 {
	return after.GetTotals().GetLeases() - before.GetTotals().GetLeases()
}

// unharmed returns an error if the kill cost time, or any run beside one for each change.
func unharmed(before, after *reconqv1.Queue, changes uint64, gap time.Duration) error {
	switch runs := leasesBetween(before, after); {
	case gap > longestGap:
		return fmt.Errorf("the first run ended %v after the kill", gap)
	case runs != changes:
		return fmt.Errorf("%d changes gave %d runs", changes, runs)
	case after.GetResyncing() || proto.Size(after.GetKeys()) > 0:
		return fmt.Errorf("more runs are to come: the queue has the keys {%v}, and resyncing is %v", after.GetKeys(), after.GetResyncing())
	}
	return nil
}
