package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	// On a machine that stalls, a late event of an earlier write can add a run to those that are
	// being counted. A count that is wrong this many times has another cause.
	countTries = 3
	// initialDelay is that of queue.yaml. After shownFailures the next retry is 8s
	// away, which leaves time to explain the key and to fix it.
	initialDelay  = time.Second
	shownFailures = 4

	settings, shopSettings = "settings", "shop-settings"
)

var (
	blog = app{name: "blog", image: "web:1", configMap: settings}
	docs = app{name: "docs", image: "web:1", configMap: settings}
	shop = app{name: "shop", image: "shop:1", configMap: shopSettings}
)

func tell(ctx context.Context, s *stage) error {
	scenes := []func(context.Context, *stage) error{showDeclarations, showOneRun, showNewReplica, showBackoff, showExplain, showFix, showLoop}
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

func showDeclarations(ctx context.Context, s *stage) error {
	heading("1. The controller declares its watches, and the brokers keep them")
	crd, err := os.ReadFile(filepath.Join(s.root, exampleDir, "config/crd.yaml"))
	if err != nil {
		return err
	}
	say("The queue's manifest names no watch, and the cluster does not know Apps yet.")
	say("Installing the CRD, and restarting nothing. The indented lines come from the running programs.")
	if err := s.apiServer.InstallCRD(ctx, crd); err != nil {
		return err
	}
	if _, err := s.awaitIdle(ctx); err != nil {
		return err
	}
	return s.commandSays(ctx, []string{"describe", queueName}, "Declared watches", "App", "Deployment", "Service", "ConfigMap")
}

func showOneRun(ctx context.Context, s *stage) error {
	heading("2. The controller's own handlers map each change, once")
	say("Creating three Apps. %s and %s use the ConfigMap %s, and %s another.", blog.key(), docs.key(), settings, shop.key())
	for _, a := range []app{blog, docs, shop} {
		if err := errors.Join(s.annotate(ctx, configMapKind, a.configMap), s.write(ctx, a)); err != nil {
			return err
		}
		if err := s.awaitDeployed(ctx, a); err != nil {
			return err
		}
	}
	for range countTries {
		before, err := s.awaitIdle(ctx)
		if err != nil {
			return err
		}
		say("Annotating that ConfigMap. A Go function finds its Apps, by a field index.")
		t := s.openTranscript()
		if err := s.annotate(ctx, configMapKind, settings); err != nil {
			return err
		}
		users := []app{blog, docs}
		for _, a := range users {
			if _, err := t.await(ctx, a, succeeded); err != nil {
				return err
			}
		}
		after, err := s.awaitIdle(ctx)
		if err != nil {
			return err
		}
		runs := leasesBetween(before, after)
		if runs == uint64(len(users)) {
			say("One change gave %d runs, one for each App that uses it.", runs)
			return nil
		}
		say("That gave %d runs, as it does when the machine stalls and an earlier event comes late.", runs)
	}
	return fmt.Errorf("none of %d changes gave one run for each App", countTries)
}

func showNewReplica(ctx context.Context, s *stage) error {
	heading("3. Another replica holds nothing, and runs nothing again")
	before, err := s.awaitIdle(ctx)
	if err != nil {
		return err
	}
	if err := s.startWorker(ctx); err != nil {
		return err
	}
	if _, err := s.awaitIdle(ctx); err != nil {
		return err
	}
	say("%s has joined. Annotating %s.", s.workers[len(s.workers)-1].name, blog.key())
	if _, err := touch(ctx, s, s.openTranscript(), blog); err != nil {
		return err
	}
	watches, err := s.awaitOnlyBrokersWatch(ctx)
	if err != nil {
		return err
	}
	after, err := s.awaitIdle(ctx)
	if err != nil {
		return err
	}
	if runs := leasesBetween(before, after); runs != 1 {
		return fmt.Errorf("a new replica and one change gave %d runs", runs)
	}
	say("That is the only run since, so it ran nothing when it started.")
	say("There are %d replicas, and the API server's count of watches on Apps is %d. Only brokers watch, and they answer the replicas' reads.", len(s.workers), watches)
	return nil
}

func showBackoff(ctx context.Context, s *stage) error {
	heading("4. A failing key backs off, and the others flow")
	refused := shop
	refused.image = forbiddenImage
	say("Giving %s the image %s, which a policy of the cluster refuses.", shop.key(), refused.image)
	t := s.openTranscript()
	if err := s.write(ctx, refused); err != nil {
		return err
	}
	if _, err := t.await(ctx, shop, atLeast(shownFailures-1)); err != nil {
		return err
	}

	say("Annotating %s meanwhile.", docs.key())
	other, err := touch(ctx, s, t, docs)
	if err != nil {
		return err
	}
	// However slow the machine, the scene ends on a retry that the other key did not wait for.
	runs, err := t.await(ctx, shop, func(runs []loggedRun) bool {
		return len(runs) >= shownFailures && runs[len(runs)-1].Ended.After(other.Ended)
	})
	if err != nil {
		return err
	}
	gaps, err := backoffs(runs)
	if err != nil {
		return err
	}
	say("Its retries came after %s, whichever replica ran them. The other key ran in between.", strings.Join(gaps, ", "))
	return nil
}

// backoffs returns the gaps between a key's runs, or an error unless they are
// consecutive failures, each at least its backoff after the one before.
func backoffs(runs []loggedRun) (gaps []string, err error) {
	for i, r := range runs {
		if r.Err == "" {
			return nil, fmt.Errorf("run %d should have failed: %v", i+1, r)
		}
		if i == 0 {
			continue
		}
		gap, backoff := r.Ended.Sub(runs[i-1].Ended), initialDelay<<(i-1)
		if gap < backoff {
			return nil, fmt.Errorf("attempt %d of %s came after %v, and its backoff is %v", i+1, r.key(), gap, backoff)
		}
		gaps = append(gaps, fmt.Sprintf("%.1fs", gap.Seconds()))
	}
	return gaps, nil
}

func showExplain(ctx context.Context, s *stage) error {
	heading("5. Why is this key here?")
	if _, err := s.awaitState(ctx, shop, reconqv1.KeyState_KEY_STATE_WAITING); err != nil {
		return err
	}
	return s.commandSays(ctx, []string{"explain", queueName, shop.key()}, "waiting (backoff)", policyMessage)
}

func showFix(ctx context.Context, s *stage) error {
	heading("6. The fix does not wait for the backoff")
	key, err := s.awaitState(ctx, shop, reconqv1.KeyState_KEY_STATE_WAITING)
	if err != nil {
		return err
	}
	fixed := shop
	fixed.image = "shop:2"
	say("Setting the image of %s to %s.", fixed.key(), fixed.image)
	t, edited := s.openTranscript(), time.Now()
	if err := s.write(ctx, fixed); err != nil {
		return err
	}
	runs, err := t.await(ctx, fixed, atLeast(1))
	if err != nil {
		return err
	}
	run, due := runs[0], key.GetDueTime().AsTime()
	if run.Err != "" || !run.Ended.Before(due) {
		return fmt.Errorf("the retry was due at %v, and the first run after the fix was: %v", due, run)
	}
	if err := s.awaitDeployed(ctx, fixed); err != nil {
		return err
	}
	if _, err := s.awaitIdle(ctx); err != nil {
		return err
	}
	say("It was done %v after the edit, and %.1fs before its retry was due. No key is left:",
		run.Ended.Sub(edited).Round(time.Millisecond), due.Sub(run.Ended).Seconds())
	return s.commandSays(ctx, []string{"queues"}, queueName)
}

// touch changes an App in a way that gives the controller nothing to write, and returns the run that follows.
func touch(ctx context.Context, s *stage, t *transcript, a app) (loggedRun, error) {
	if err := s.annotate(ctx, appKind, a.name); err != nil {
		return loggedRun{}, err
	}
	runs, err := t.await(ctx, a, succeeded)
	if err != nil {
		return loggedRun{}, err
	}
	return runs[len(runs)-1], nil
}
