package main

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	busyApps     = 8
	editInterval = 300 * time.Millisecond
)

var broken = app{name: "broken", image: forbiddenImage, configMap: settings}

// keepRunning edits Apps, and keeps the autoscaler at work, until ctx ends or something fails, and returns which.
func keepRunning(ctx context.Context, s *stage) error {
	if err := invite(ctx, s); err != nil {
		return err
	}
	for edit := 0; ; edit++ {
		a := app{name: fmt.Sprintf("site-%d", edit%busyApps+1), image: fmt.Sprintf("web:%d", edit+1), configMap: settings}
		if err := s.write(ctx, a); err != nil {
			return err
		}
		if edit%busyApps == 0 {
			if err := s.scale(ctx, shop); err != nil {
				return err
			}
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.broker.Exited():
			return fmt.Errorf("%s has ended", s.broker.name)
		case <-time.After(editInterval):
		}
	}
}

// invite leaves a failing key to look at, and says where to look.
func invite(ctx context.Context, s *stage) error {
	ctx, cancel := context.WithTimeout(ctx, storyTimeout)
	defer cancel()
	if err := s.write(ctx, broken); err != nil {
		return err
	}
	if _, err := s.awaitState(ctx, broken, reconqv1.KeyState_KEY_STATE_WAITING); err != nil {
		return err
	}
	dashboard := "http://" + s.broker.web + "/"
	if err := answers(ctx, dashboard); err != nil {
		return err
	}
	reconq, err := filepath.Rel(s.root, s.reconq)
	if err != nil {
		return err
	}
	heading("Look around")
	say("%d Apps are being edited in turn, %s keeps failing, and %s is still in its loop.", busyApps, broken.key(), shop.key())
	say("The dashboard is at %s", dashboard)
	say("In another terminal, try:")
	quote(fmt.Sprintf("%s --server %s tail %s", reconq, s.broker.server, queueName))
	quote(fmt.Sprintf("%s --server %s explain %s %s", reconq, s.broker.server, queueName, broken.key()))
	quote(fmt.Sprintf("%s --server %s top %s", reconq, s.broker.server, queueName))
	say("Ctrl-C stops and removes everything.")
	return nil
}
