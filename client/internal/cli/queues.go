package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

const noQueues = "No queues that you may view. A queue is a ReconcileQueue, in the --config of reconqd or in the cluster."

func (a *app) queuesCommand() *cobra.Command {
	var watch bool
	cmd := &cobra.Command{
		Use:   "queues",
		Short: "List the queues",
		Args:  arguments(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if watch {
				return untilInterrupted(cmd.Context(), a.watchQueues)
			}
			resp, err := call(cmd.Context(), a, a.operator.ListQueues, &reconqv1.ListQueuesRequest{})
			if err != nil {
				return err
			}
			if err := cmp.Or(a.warnOfManifests(resp.GetManifestError()), a.warnOfUnreadable(nil, resp)); err != nil {
				return err
			}
			return a.print(resp, func() error {
				if len(resp.GetQueues()) == 0 {
					return say(a.stderr, noQueues)
				}
				return writeQueues(a.stdout, resp.GetQueues())
			})
		},
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "then print each queue again when it changes, until Ctrl-C")
	return cmd
}

// warnOfManifests shows why the broker refused the latest edit of its manifests.
func (a *app) warnOfManifests(mistakes string) error {
	if mistakes == "" {
		return nil
	}
	lines := strings.Split(mistakes, "\n")
	for i, line := range lines {
		lines[i] = printable(line)
	}
	_, err := fmt.Fprintf(a.stderr, "Warning: the broker refused the latest edit of its manifests, and keeps to those before it:\n  %s\n", strings.Join(lines, "\n  "))
	return err
}

// isUnreadable reports whether the broker listed a queue without being able to read it from the store.
func isUnreadable(q *reconqv1.Queue) bool { return q.GetStatus().GetReason() == "Unreadable" }

// warnOfUnreadable says why each unreadable queue is so, unless it was in the last listing too.
func (a *app) warnOfUnreadable(last, resp *reconqv1.ListQueuesResponse) error {
	for _, q := range resp.GetQueues() {
		same := func(old *reconqv1.Queue) bool { return old.GetName() == q.GetName() && isUnreadable(old) }
		if !isUnreadable(q) || slices.ContainsFunc(last.GetQueues(), same) {
			continue
		}
		if err := say(a.stderr, "Warning: the broker cannot read the queue %s: %s", q.GetName(), q.GetStatus().GetMessage()); err != nil {
			return err
		}
	}
	return nil
}

var queueHeader = []any{"NAME", "STATE", "READY", "LEASED", "WAITING", "PARKED", "OLDEST", "WORKERS", "REASON"}

func queueRow(q *reconqv1.Queue, oldest string) []any {
	if isUnreadable(q) {
		// Zeros would say that it is empty.
		return []any{q.GetName(), word(q.GetStatus().GetState()), "", "", "", "", "", "", queueReason(q)}
	}
	keys := q.GetKeys()
	return []any{
		q.GetName(), word(q.GetStatus().GetState()), keys.GetReady(), keys.GetLeased(), keys.GetWaiting(),
		keys.GetParked(), oldest, q.GetWorkers(), queueReason(q),
	}
}

func queueReason(q *reconqv1.Queue) string {
	parts := slices.Concat([]string{concern(q)}, storeNotes(q), []string{loopingKeys(q), limitNames(q.GetLimitedBy()), heldBackGroups(q.GetGroups())})
	parts = slices.DeleteFunc(parts, func(part string) bool { return part == "" })
	return cmp.Or(q.GetStatus().GetReason(), strings.Join(parts, ", "))
}

// storeNotes has a word for each thing that describeStore tells of.
func storeNotes(q *reconqv1.Queue) (notes []string) {
	if q.GetLoss() != nil {
		notes = append(notes, "DataLost")
	}
	if q.GetReindexing() {
		notes = append(notes, "Reindexing")
	}
	if q.GetClockStep() != nil {
		notes = append(notes, "ClockStepped")
	}
	return notes
}

func writeQueues(w io.Writer, queues []*reconqv1.Queue) error {
	t := newTable(queueHeader...)
	for _, q := range queues {
		t.add(queueRow(q, oldestReady(q))...)
	}
	return t.flush(w)
}

var limitFields = map[reconqv1.Limit]string{
	reconqv1.Limit_LIMIT_RATE:            "rateLimit",
	reconqv1.Limit_LIMIT_IN_FLIGHT:       "maxInFlight",
	reconqv1.Limit_LIMIT_RETRY_RATE:      "retry.rateLimit",
	reconqv1.Limit_LIMIT_RETRY_IN_FLIGHT: "retry.maxInFlight",
	reconqv1.Limit_LIMIT_GROUP_RATE:      "groups.rateLimit",
	reconqv1.Limit_LIMIT_GROUP_IN_FLIGHT: "groups.maxInFlight",
	reconqv1.Limit_LIMIT_GROUP_HOLD:      "hold",
	reconqv1.Limit_LIMIT_GROUP_BREAKER:   "groups.breaker",
}

// limitNames names limits as a manifest does.
func limitNames(limits []reconqv1.Limit) string {
	names := make([]string, len(limits))
	for i, limit := range limits {
		names[i] = cmp.Or(limitFields[limit], "limit")
	}
	return strings.Join(names, " and ")
}

func oldestReady(q *reconqv1.Queue) string { return optionalAge(q.GetOldestReadyAge()) }

func (a *app) describeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "describe QUEUE",
		Short: "Show a queue's state, counts, watches and spec",
		Args:  arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			resp, err := call(cmd.Context(), a, a.operator.GetQueue, &reconqv1.GetQueueRequest{Queue: args[0]})
			if err != nil {
				return err
			}
			if err := a.warnOfManifests(resp.GetManifestError()); err != nil {
				return err
			}
			return a.print(resp, func() error {
				return writeDescription(a.stdout, resp.GetQueue(), resp.GetStore(), a.describeLoops(cmd.Context(), resp.GetQueue()))
			})
		},
	}
}

func writeDescription(w io.Writer, q *reconqv1.Queue, store, loops string) error {
	var b strings.Builder
	status, keys, totals := q.GetStatus(), q.GetKeys(), q.GetTotals()
	field(&b, "Name", q.GetName())
	field(&b, "State", word(status.GetState()))
	field(&b, "Reason", status.GetReason())
	field(&b, "Message", status.GetMessage())
	field(&b, "Keys", fmt.Sprintf("%d ready, %d leased, %d waiting, %d parked",
		keys.GetReady(), keys.GetLeased(), keys.GetWaiting(), keys.GetParked()))
	field(&b, "Oldest ready", oldestReady(q))
	field(&b, "Held back by", limitNames(q.GetLimitedBy()))
	if groups := q.GetGroups(); groups != nil {
		field(&b, "Groups", fmt.Sprintf("%d held, %d broken, %d limited, with a backlog of %s",
			groups.GetHeld(), groups.GetBroken(), groups.GetLimited(), count(groups.GetBacklog(), "ready key")))
		field(&b, "Groups error", groups.GetError())
	}
	field(&b, "Looping", loops)
	field(&b, "Events", fmt.Sprintf("%d accepted, %d merged", totals.GetEvents(), totals.GetMerged()))
	field(&b, "Leases", fmt.Sprintf("%d granted, %d acked, %d nacked, %d released, %d expired",
		totals.GetLeases(), totals.GetAcks(), totals.GetNacks(), totals.GetReleases(), totals.GetExpiries()))
	field(&b, "Workers", fmt.Sprint(q.GetWorkers()))
	field(&b, "Needs worker", q.GetNeedsWorker())
	field(&b, "Spec waiting", q.GetSpecWaiting())
	field(&b, "Application", q.GetApplication())
	for _, waiting := range q.GetWaitingApplications() {
		field(&b, "Warning", fmt.Sprintf("the workers of application %q get no keys, because %q had this queue first; give each a queue of its own",
			waiting, q.GetApplication()))
	}
	if kinds := q.GetMissingKinds(); len(kinds) > 0 {
		field(&b, "Warning", "workers watch these kinds and the manifest does not, so their changes start no run: "+strings.Join(kinds, ", "))
	}
	for _, warning := range q.GetWarnings() {
		field(&b, "Warning", warning)
	}
	describeStore(&b, q, store)
	if q.GetResyncing() {
		field(&b, "Resync", "in progress")
	}
	if len(q.GetWatches())+len(q.GetDeclaredWatches()) == 0 {
		field(&b, "Watches", "none")
	}
	if err := cmp.Or(writeWatches(&b, q.GetWatches()), writeDeclaredWatches(&b, q.GetDeclaredWatches()), writeHeldScopes(&b, q.GetHeldScopes())); err != nil {
		return err
	}
	if len(q.GetSpec().GetFields()) > 0 {
		spec, err := encodeYAML(q.GetSpec())
		if err != nil {
			return fmt.Errorf("writing the spec: %w", err)
		}
		b.WriteString("Spec:\n")
		for line := range strings.Lines(string(spec)) {
			b.WriteString("  " + line)
		}
	}
	_, err := io.WriteString(w, b.String())
	return err
}

// describeStore names the store, and says what has happened to the queue in it.
func describeStore(b *strings.Builder, q *reconqv1.Queue, store string) {
	if store == "memory" {
		store += " (keys are not shared with other brokers, and are lost when this one stops)"
	}
	field(b, "Store", store)
	if loss := q.GetLoss(); loss != nil {
		field(b, "Data lost", qualified(loss.GetMessage(), "noticed at "+loss.GetTime().AsTime().Format(time.RFC3339)))
	}
	if q.GetReindexing() {
		field(b, "Reindexing", "in progress; the queue delivers meanwhile, and its counts can be off")
	}
	if q.GetClockStep() != nil {
		step, direction := q.GetClockStep().AsDuration(), "ahead of"
		if step < 0 {
			direction = "behind"
		}
		field(b, "Clock step", fmt.Sprintf("the store's clock is %s %s the queue's, which all of its times are on", age(step.Abs()), direction))
	}
}

func writeWatches(b *strings.Builder, watches []*reconqv1.Watch) error {
	if len(watches) == 0 {
		return nil
	}
	b.WriteString("Watches:\n")
	t := newTable("NAME", "KIND", "STATE", "REASON", "OBJECTS", "EVENTS", "DROPPED", "ERRORS", "LAST ERROR")
	t.indent = "  "
	for _, w := range watches {
		name := w.GetName()
		if w.GetOptional() {
			name = qualified(name, "optional")
		}
		t.add(name, qualified(w.GetKind(), w.GetApiVersion()), word(w.GetState()), w.GetReason(),
			w.GetObjects(), w.GetEvents(), w.GetDropped(), w.GetErrors(), w.GetLastError())
	}
	return t.flush(b)
}
