package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

func (a *app) explainCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "explain QUEUE KEY",
		Short: "Say why a key is where it is",
		Args:  arguments(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := checkKey(args[1]); err != nil {
				return err
			}
			resp, err := call(cmd.Context(), a, a.operator.GetKey, &reconqv1.GetKeyRequest{Queue: args[0], Key: args[1]})
			if err != nil {
				return err
			}
			return a.print(resp, func() error { return explain(a.name(), args[0], resp).write(a.stdout) })
		},
	}
}

// explanation puts one GetKeyResponse into words.
type explanation struct {
	program string // the program's name, for use in hints
	queue   string
	status  *reconqv1.QueueStatus
	workers uint32
	limits  []reconqv1.Limit
	key     *reconqv1.KeyInfo
	now     time.Time // on the store's clock, as the key's times are
	// mappingDelay says why a change may not have reached the key yet.
	mappingDelay string
	// group is nil unless the key has one.
	group *reconqv1.Group
}

func explain(program, queue string, resp *reconqv1.GetKeyResponse) explanation {
	return explanation{
		program: program, queue: queue, status: resp.GetQueueStatus(), workers: resp.GetQueueWorkers(), limits: resp.GetLimitedBy(),
		key: resp.GetKey(), now: resp.GetReadTime().AsTime(), mappingDelay: resp.GetMappingDelay(), group: resp.GetGroup(),
	}
}

func (e explanation) write(w io.Writer) error {
	var b strings.Builder
	k := e.key
	b.WriteString(printable(k.GetKey()+" "+e.answer()) + ".\n\n")
	field(&b, "State", qualified(word(k.GetState()), waitReason(k)))
	if k.GetState() != reconqv1.KeyState_KEY_STATE_ABSENT {
		field(&b, "Cause", describeCause(k.GetCause()))
		field(&b, "Writer", printable(writer(k.GetCause())))
		field(&b, "Changed", printable(changedPaths(k.GetCause())))
		if n := k.GetEventCount(); n > 0 {
			field(&b, "Events", fmt.Sprintf("%d for the next run", n))
		}
		field(&b, "Priority", fmt.Sprint(k.GetPriority()))
		field(&b, "Attempts", e.attempts())
		field(&b, "Failing", since(k.GetFailingTime(), e.now))
		field(&b, "Last error", k.GetLastError())
		field(&b, "Next run", e.nextRun())
		field(&b, "Timer", moment(k.GetTimerTime(), e.now))
		field(&b, "Forgotten", moment(k.GetForgetTime(), e.now))
	}
	if lease := k.GetLease(); lease != nil {
		field(&b, "Holder", lease.GetHolder())
		field(&b, "Lease", fmt.Sprintf("token %d, ends %s unless renewed", lease.GetToken(), relative(lease.GetExpireTime(), e.now)))
	}
	if e.group != nil {
		field(&b, "Group", describeGroup(e.group, e.now))
		field(&b, "Group reason", e.group.GetReason())
	}
	field(&b, "Queue", fmt.Sprintf("%s is %s, with %s", e.queue, word(e.status.GetState()), count(e.workers, "worker")))
	field(&b, "Queue reason", e.status.GetMessage())
	field(&b, "Mapping", e.mappingDelay)
	field(&b, "Hint", e.hint())
	_, err := io.WriteString(w, b.String())
	return err
}

// answer is the rest of a sentence that starts with the key.
func (e explanation) answer() string {
	k := e.key
	obstacle, _ := e.obstacle()
	switch k.GetState() {
	case reconqv1.KeyState_KEY_STATE_ABSENT:
		if e.mappingDelay != "" {
			return "is not in " + e.queue + ", but a change that names it may be waiting to be mapped"
		}
		return "is not in " + e.queue + ": its last run succeeded, it was dropped or forgotten, or no event has named it"
	case reconqv1.KeyState_KEY_STATE_LEASED:
		lease := k.GetLease()
		return fmt.Sprintf("is running on %s, which took it %s", lease.GetHolder(), relative(lease.GetStartTime(), e.now)) + askedToStop(lease.GetInterruption())
	case reconqv1.KeyState_KEY_STATE_PARKED:
		return fmt.Sprintf("is parked after %s, and will not run until an event or a retry wakes it", count(k.GetFailures(), "failure"))
	case reconqv1.KeyState_KEY_STATE_READY:
		ready := "has been ready for " + age(e.now.Sub(k.GetDueTime().AsTime()))
		if obstacle != "" {
			return ready + ", but is not running because " + obstacle
		}
		return ready + ", and runs when its turn comes and a worker is free"
	case reconqv1.KeyState_KEY_STATE_WAITING:
		waiting := e.waitingFor() + ", and is due " + relative(k.GetDueTime(), e.now)
		if obstacle != "" {
			return waiting + ", but will not run while " + obstacle
		}
		return waiting
	}
	return "is in a state that this version of reconq does not know"
}

// askedToStop ends the sentence about a run.
func askedToStop(why reconqv1.Interruption) string {
	switch why {
	case reconqv1.Interruption_INTERRUPTION_UNSPECIFIED:
		return ""
	case reconqv1.Interruption_INTERRUPTION_CANCELLED:
		return ", and has been asked to stop because someone cancelled it"
	}
	return ", and has been asked to stop because a newer event superseded it"
}

func (e explanation) waitingFor() string {
	switch e.key.GetWaitReason() {
	case reconqv1.WaitReason_WAIT_REASON_DELAY:
		return "was enqueued with a delay"
	case reconqv1.WaitReason_WAIT_REASON_THROTTLE:
		return "is waiting for its throttle window to end"
	case reconqv1.WaitReason_WAIT_REASON_DEBOUNCE:
		return "is waiting for its events to pause"
	case reconqv1.WaitReason_WAIT_REASON_BACKOFF:
		if e.key.GetFailures() == 0 {
			return "is backing off" // A failure under an open breaker is not counted.
		}
		return "is backing off after " + count(e.key.GetFailures(), "failure")
	case reconqv1.WaitReason_WAIT_REASON_HOLD:
		return "is held because its last run failed and named a time to retry"
	case reconqv1.WaitReason_WAIT_REASON_REQUEUE:
		return "asked to run again when it last succeeded"
	case reconqv1.WaitReason_WAIT_REASON_INTERVAL:
		return "is waiting for the queue's minInterval to pass"
	}
	return "is waiting"
}

// obstacle says what about the queue or the group keeps the key from running, if anything
// does, and what to do about it.
func (e explanation) obstacle() (what, remedy string) {
	queue := shellWord(e.queue)
	switch e.status.GetState() {
	case reconqv1.QueueState_QUEUE_STATE_PAUSED:
		return "the queue is paused", "to resume the queue: " + e.program + " resume " + queue
	case reconqv1.QueueState_QUEUE_STATE_PENDING:
		return qualified("the queue is pending", e.status.GetReason()), "to see what the queue needs: " + e.program + " describe " + queue
	case reconqv1.QueueState_QUEUE_STATE_STOPPED:
		return "the queue is stopped", "give the broker the queue's manifest again"
	}
	if e.workers == 0 {
		// Suggest no command here: a pasted "reconq work" would take a controller's keys, and ack them.
		return "the queue has no workers", "start a replica of the program that serves it"
	}
	group, release := "its group "+groupWord(e.group.GetName()), e.program+" release "+target(e.queue, e.group.GetName())
	switch e.group.GetState() {
	case reconqv1.GroupState_GROUP_STATE_HELD:
		return group + " is held", "to end the hold: " + release
	case reconqv1.GroupState_GROUP_STATE_BROKEN:
		return "the breaker of " + group + " is open", "to close the breaker: " + release
	}
	var reached []string
	if limits := slices.DeleteFunc(slices.Clone(e.limits), isGroupLimit); len(limits) > 0 {
		reached = append(reached, "the queue is at its "+limitNames(limits))
	}
	if limits := slices.DeleteFunc(slices.Clone(e.limits), func(l reconqv1.Limit) bool { return !isGroupLimit(l) }); len(limits) > 0 {
		reached = append(reached, group+" is at "+limitNames(limits))
	}
	if len(reached) > 0 {
		return strings.Join(reached, ", and "), "to see the queue's limits: " + e.program + " describe " + queue
	}
	return "", ""
}

func (e explanation) hint() string {
	args := target(e.queue, e.key.GetKey())
	var hints []string
	switch e.key.GetState() {
	case reconqv1.KeyState_KEY_STATE_LEASED:
		return ""
	case reconqv1.KeyState_KEY_STATE_ABSENT:
		if !strings.Contains(e.key.GetKey(), "/") {
			hints = append(hints, "the key of a namespaced object is NAMESPACE/NAME")
		}
		hints = append(hints, "to see its latest runs: "+e.program+" history "+args,
			"to see whether the watches drop events: "+e.program+" describe "+shellWord(e.queue),
			"to run it now: "+e.program+" enqueue "+args)
	case reconqv1.KeyState_KEY_STATE_WAITING, reconqv1.KeyState_KEY_STATE_PARKED:
		// No command gets past minInterval.
		if e.key.GetWaitReason() != reconqv1.WaitReason_WAIT_REASON_INTERVAL {
			hints = append(hints, "to run it now: "+e.program+" retry "+args)
		}
	}
	if _, remedy := e.obstacle(); remedy != "" {
		hints = append(hints, remedy)
	}
	return strings.Join(hints, "\n")
}

func (e explanation) attempts() string {
	failures := uint64(e.key.GetFailures())
	if e.key.GetLease() != nil {
		return fmt.Sprintf("%d failed; attempt %d is running", failures, failures+1)
	}
	return fmt.Sprintf("%d failed; attempt %d is next", failures, failures+1)
}

func (e explanation) nextRun() string {
	switch e.key.GetState() {
	case reconqv1.KeyState_KEY_STATE_LEASED:
		if e.key.GetEventCount() > 0 {
			return "after this one"
		}
		return "depends on how this one ends"
	case reconqv1.KeyState_KEY_STATE_PARKED:
		return "when it is woken"
	case reconqv1.KeyState_KEY_STATE_READY:
		return "due " + moment(e.key.GetDueTime(), e.now)
	}
	return moment(e.key.GetDueTime(), e.now)
}

func describeCause(c *reconqv1.Cause) string {
	text := c.GetEvent()
	if c.GetObject() != "" {
		text += " of " + c.GetObject()
	}
	if c.GetResourceVersion() != "" {
		text += " at version " + c.GetResourceVersion()
	}
	if c.GetWatch() != "" {
		text += fmt.Sprintf(", seen by the watch %q", c.GetWatch())
	}
	return text
}
