package main

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	autoscaler     = "autoscaler"
	scaledReplicas = 3
	// fightRounds gives as many runs as a key's history keeps: in each, one for either writer's change.
	fightRounds = 5
)

func showLoop(ctx context.Context, s *stage) error {
	heading("7. Why does this key keep running?")
	say("An autoscaler wants %d replicas in the Deployment of %s, and the operator wants 1. Each undoes the other's write, and every run succeeds.",
		scaledReplicas, shop.key())
	for range fightRounds {
		t := s.openTranscript()
		if err := s.scale(ctx, shop); err != nil {
			return err
		}
		// The operator's correction is a change too, and gives the second run.
		if _, err := t.await(ctx, shop, atLeast(2)); err != nil {
			return err
		}
	}
	if _, err := s.awaitIdle(ctx); err != nil {
		return err
	}
	if err := s.awaitLoop(ctx, shop); err != nil {
		return err
	}
	say("The queue is empty by now, but its history names the loop, both writers and the field.")
	if err := s.commandSays(ctx, []string{"top", queueName}, "Two writers undo each other", autoscaler, "spec.replicas"); err != nil {
		return err
	}
	return s.commandSays(ctx, []string{"history", queueName, shop.key()}, "is in a loop", "overwriting "+autoscaler, "own write")
}

// scale changes an App's Deployment behind the operator's back.
func (s *stage) scale(ctx context.Context, a app) error {
	return s.apply(ctx, deploymentKind, a.name, fmt.Sprintf("spec: {replicas: %d}", scaledReplicas), metav1.ApplyOptions{FieldManager: autoscaler, Force: true})
}

// awaitLoop waits until an App's history shows a loop, up to the end of a run that its own write caused.
// The brokers store history a moment after the runs.
func (s *stage) awaitLoop(ctx context.Context, a app) error {
	return s.broker.WaitUntil(ctx, func(ctx context.Context) error {
		resp, err := s.broker.operator.GetKeyHistory(ctx, &reconqv1.GetKeyHistoryRequest{Queue: queueName, Key: a.key()})
		if err != nil {
			return err
		}
		if runs := resp.GetRuns(); !resp.GetActivity().GetLooping() || !runs[0].GetOwnWrite() || runs[0].GetResult() != reconqv1.RunResult_RUN_RESULT_ACK {
			return fmt.Errorf("the history of %s does not show its loop: %v", a.key(), resp)
		}
		return nil
	})
}
