package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	firstReconnect = 50 * time.Millisecond
	lastReconnect  = 2 * time.Second
	probeInterval  = 5 * time.Second
	// maxKeyColumn keeps one long key from pushing all later lines aside.
	maxKeyColumn = 48
)

const tailHelp = `Follow what happens to a queue's keys on all brokers, until Ctrl-C: each event,
lease, outcome and expiry, with the state in which it left the key.

A reader that falls behind loses lines, and is told so. With -o json, each line is
one object.`

func (a *app) tailCommand() *cobra.Command {
	req := &reconqv1.TailQueueRequest{}
	cmd := &cobra.Command{
		Use:     "tail QUEUE",
		Short:   "Follow what happens to a queue's keys",
		Long:    tailHelp,
		Example: "  reconq tail websites --key shop/front",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			req.Queue = args[0]
			if err := checkTail(req); err != nil {
				return err
			}
			return untilInterrupted(cmd.Context(), (&tail{app: a, req: req}).run)
		},
	}
	cmd.Flags().StringVar(&req.Key, "key", "", "only this `key`, such as NAMESPACE/NAME")
	addNamespaceFlag(cmd.Flags(), &req.Namespace)
	return cmd
}

func checkTail(req *reconqv1.TailQueueRequest) error {
	key, namespace := req.GetKey(), req.GetNamespace()
	if err := checkNamespace(namespace); err != nil || key == "" {
		return err
	}
	if namespace != "" && !strings.HasPrefix(key, namespace+"/") {
		return fmt.Errorf("the key %q is not in the namespace %q; give --key NAMESPACE/NAME alone", key, namespace)
	}
	return checkKey(key)
}

// tail prints one queue's activities, from one stream after another.
type tail struct {
	*app
	req      *reconqv1.TailQueueRequest
	opened   int // how many streams have been opened successfully
	keyWidth int
}

// run prints activities, and reconnects after an outage. If the first connection fails it gives up,
// because the likelier cause is a wrong flag.
func (t *tail) run(ctx context.Context) error {
	var failures int // since the last stream that was opened successfully
	for wait := firstReconnect; ; wait = min(2*wait, lastReconnect) {
		before := t.opened
		err := t.stream(ctx)
		if t.opened == 0 || !isOutage(err) || ctx.Err() != nil {
			return err
		}
		if t.opened > before {
			wait, failures = firstReconnect, 0
			_ = say(t.stderr, "Lost the broker; reconnecting.")
		} else if failures++; failures == 1 {
			t.explainOutage(err)
		}
		if err := sleep(ctx, wait); err != nil {
			return err
		}
		_ = t.probe(ctx)
	}
}

func (t *tail) stream(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var prober sync.WaitGroup
	defer prober.Wait()
	defer cancel()
	silence := time.AfterFunc(t.timeout, cancel)
	var resp *reconqv1.TailQueueResponse
	stream, err := t.operator.TailQueue(ctx, t.req)
	if err == nil {
		resp, err = stream.Recv()
	}
	if !silence.Stop() {
		err = context.DeadlineExceeded
	}
	if err != nil {
		return t.advise(err)
	}
	if err := t.announce(); err != nil {
		return err
	}
	prober.Go(func() {
		defer cancel()
		for sleep(ctx, probeInterval) == nil {
			if isOutage(t.probe(ctx)) {
				return
			}
		}
	})
	for {
		if err := t.write(resp); err != nil {
			return err
		}
		if resp, err = stream.Recv(); err != nil {
			return outage{err} // A lasting error, such as lost access, also fails the next stream.
		}
	}
}

// probe makes a call to check that a silent stream only means a quiet queue. A frozen broker, a dead node
// and a broker without its store all leave the socket open. A call that times out also moves the client to
// another broker.
func (t *tail) probe(ctx context.Context) error {
	_, err := call(ctx, t.app, t.operator.GetQueue, &reconqv1.GetQueueRequest{Queue: t.req.GetQueue()})
	return err
}

func (t *tail) announce() error {
	if t.opened++; t.opened > 1 {
		return t.gap(map[string]bool{"reconnected": true}, "Reconnected; lines may have been missed meanwhile.")
	}
	what := chosen(&reconqv1.ListKeysRequest{Queue: t.req.GetQueue(), Namespace: t.req.GetNamespace()}, "the keys")
	if t.req.GetKey() != "" {
		what = t.req.GetKey() + " in " + t.req.GetQueue()
	}
	return say(t.stderr, "Following %s; Ctrl-C stops.", what)
}

// gap reports missed lines: to people on standard error, where grep does not hide it, and to programs in
// the JSON or YAML output.
func (t *tail) gap(forPrograms any, forPeople string) error {
	return errors.Join(say(t.stderr, "%s", forPeople), t.printNext(forPrograms, func() error { return nil }))
}

func (t *tail) write(resp *reconqv1.TailQueueResponse) error {
	if n := resp.GetLost(); n > 0 {
		notice := fmt.Sprintf("Lost up to %s; read faster, or narrow with --key or --namespace.", count(n, "line"))
		if err := t.gap(map[string]string{"lost": fmt.Sprint(n)}, notice); err != nil {
			return err
		}
	}
	for _, activity := range resp.GetActivities() {
		if err := t.printNext(activity, func() error { return t.writeLine(activity) }); err != nil {
			return err
		}
	}
	return nil
}

func (t *tail) writeLine(activity *reconqv1.Activity) error {
	key := printable(activity.GetKey().GetKey())
	t.keyWidth = max(t.keyWidth, min(columns(key), maxKeyColumn))
	return say(t.stdout, "%s  %-7s  %s%*s  %s", activity.GetTime().AsTime().Format("15:04:05.000Z"), word(activity.GetKind()),
		key, max(t.keyWidth-columns(key), 0), "", describeActivity(activity))
}

// describeActivity says where a step left its key, and then who or what took it.
func describeActivity(activity *reconqv1.Activity) string {
	k, worker := activity.GetKey(), activity.GetWorker()
	state := qualified(word(k.GetState()), waitReason(k))
	switch k.GetState() {
	case reconqv1.KeyState_KEY_STATE_ABSENT:
		state = "done"
	case reconqv1.KeyState_KEY_STATE_WAITING:
		state += ", due " + relative(k.GetDueTime(), activity.GetTime().AsTime())
	}
	var detail string
	switch activity.GetKind() {
	case reconqv1.ActivityKind_ACTIVITY_KIND_EVENT:
		detail = describeCause(k.GetCause())
	case reconqv1.ActivityKind_ACTIVITY_KIND_LEASE:
		detail = fmt.Sprintf("attempt %d on %s", uint64(k.GetFailures())+1, worker)
	case reconqv1.ActivityKind_ACTIVITY_KIND_NACK, reconqv1.ActivityKind_ACTIVITY_KIND_EXPIRY:
		detail = fmt.Sprintf("failure %d on %s", k.GetFailures(), worker)
		if text := abridged(k.GetLastError()); text != "" {
			detail += ": " + text
		}
	default:
		if worker != "" {
			detail = "by " + worker
		}
	}
	if detail == "" {
		return state
	}
	return state + "; " + detail
}
