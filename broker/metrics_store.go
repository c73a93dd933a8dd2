package broker

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/serving"
	"github.com/reconq/reconq/broker/internal/store"
)

// maxLeasePages bounds the calls that a request spends on listing a queue's leases.
const maxLeasePages = 8

var (
	depth      = gauge("workqueue_depth", "Keys that are ready. Queue-wide.", "name", "controller")
	adds       = counter("workqueue_adds_total", "Events that were not merged with an earlier one. Queue-wide.", "name", "controller")
	retries    = counter("workqueue_retries_total", "Runs that failed, by a nack or an expired lease. Queue-wide.", "name", "controller")
	unfinished = gauge("workqueue_unfinished_work_seconds", "Sum of the ages of the leases. Queue-wide.", "name", "controller")
	longest    = gauge("workqueue_longest_running_processor_seconds", "Age of the oldest lease. Queue-wide.", "name", "controller")

	queueKeys     = gauge("reconq_queue_keys", "Keys by state. Queue-wide.", "queue", "state")
	oldestReady   = gauge("reconq_queue_oldest_ready_age_seconds", "How long the oldest key at the front of a priority has been ready. Queue-wide.", "queue")
	queueEvents   = counter("reconq_queue_events_total", "Events that were accepted. Queue-wide.", "queue")
	mergedEvents  = counter("reconq_queue_merged_events_total", "Events that joined a run that was already coming. Queue-wide.", "queue")
	queueLeases   = counter("reconq_queue_leases_total", "Leases that were granted. Queue-wide.", "queue")
	queueOutcomes = counter("reconq_queue_outcomes_total", "Outcomes that were accepted. Queue-wide.", "queue", "outcome")
	leaseExpiries = counter("reconq_queue_lease_expiries_total", "Leases that ran out without an outcome. Queue-wide.", "queue")
	queueWorkers  = gauge("reconq_queue_workers", "Worker streams on all brokers. Queue-wide.", "queue")
	queuePaused   = gauge("reconq_queue_paused", "1 if an operator has paused the queue. Queue-wide.", "queue")

	loopingKeys = gauge("reconq_queue_looping_keys", "Keys that their own writes wake, or that two writers keep changing back. Queue-wide.", "queue")
	skippedRuns = counter("reconq_queue_history_skipped_runs_total", "Runs that were left out of the history, under load or for lack of room. Queue-wide.", "queue")

	queueGroups = gauge("reconq_queue_groups", "Groups that are held back, by state. Queue-wide.", "queue", "state")
	backlogKeys = gauge("reconq_queue_group_backlog_keys", "Ready keys that wait behind more keys of their group than it may start. Queue-wide.", "queue")
	queueLosses = counter("reconq_queue_losses_total", "Times that the store was found to have lost a part of the queue. Queue-wide.", "queue")
	recentLoss  = gauge("reconq_queue_recent_loss", "1 for an hour after the store was found to have lost a part of the queue. Queue-wide.", "queue")
	reindexing  = gauge("reconq_queue_reindexing", "1 while the store goes through the keys, to repair a loss or for a new spec. Queue-wide.", "queue")
)

// queueWide returns the series that hold for a whole queue, if this broker is the first
// by name of those that serve it. So no sum over brokers doubles them. What cannot be
// read is left out: a zero would look like an empty queue.
func queueWide(ctx context.Context, q *serving.Instance) []prometheus.Metric {
	reports, err := q.Store.Reports(ctx)
	if err != nil || len(reports) == 0 || slices.Min(slices.Collect(maps.Keys(reports))) != q.Broker {
		return nil
	}
	s, err := q.Store.Stats(ctx)
	if err != nil {
		return nil
	}
	reports[q.Broker] = q.Report()
	var age time.Duration
	if s.OldestReady != 0 {
		age = max(0, s.Now.Sub(s.OldestReady))
	}
	name, t := q.Name, &s.Totals
	all := []prometheus.Metric{
		depth(float64(s.Ready), name, name),
		adds(float64(t.Events-t.Merged), name, name),
		retries(float64(t.Nacks+t.Expiries), name, name),
		queueKeys(float64(s.Waiting), name, "waiting"),
		queueKeys(float64(s.Ready), name, "ready"),
		queueKeys(float64(s.Leased), name, "leased"),
		queueKeys(float64(s.Parked), name, "parked"),
		oldestReady(age.Seconds(), name),
		queueEvents(float64(t.Events), name),
		mergedEvents(float64(t.Merged), name),
		queueLeases(float64(t.Leases), name),
		queueOutcomes(float64(t.Acks), name, "ack"),
		queueOutcomes(float64(t.Nacks), name, "nack"),
		queueOutcomes(float64(t.Releases), name, "release"),
		leaseExpiries(float64(t.Expiries), name),
		queueWorkers(float64(len(serving.ReadReports(name, reports))), name),
		queuePaused(oneIf(s.Paused), name),
		loopingKeys(float64(s.History.Looping), name),
		skippedRuns(float64(s.History.Skipped), name),
		queueLosses(float64(s.Upkeep.Loss.Count), name),
		// The count itself can be among what was lost, so an alert cannot go by its increase.
		recentLoss(oneIf(s.Upkeep.Loss.At != 0 && s.Now.Sub(s.Upkeep.Loss.At) < time.Hour), name),
		reindexing(oneIf(s.Upkeep.Reindexing), name),
	}
	if q.Spec().Groups != nil {
		all = append(all, backlogKeys(float64(s.Backlog), name))
		for state := queue.GroupOpen + 1; state <= queue.GroupLimited; state++ {
			all = append(all, queueGroups(float64(s.Groups[state]), name, state.String()))
		}
	}
	if sum, oldest, err := leaseAges(ctx, q.Store, s.Leased); err == nil {
		all = append(all, unfinished(sum, name, name), longest(oldest, name, name))
	}
	return all
}

// leaseAges returns the sum and the greatest of the ages, in seconds, of a queue's leases.
func leaseAges(ctx context.Context, q store.Inspection, leased int) (sum, oldest float64, err error) {
	if leased > 0 {
		_, err = eachLease(ctx, q, func(e *queue.Entry, now queue.Time) {
			age := max(0, now.Sub(e.Record.Lease.Started)).Seconds()
			sum, oldest = sum+age, max(oldest, age)
		})
	}
	return sum, oldest, err
}

// eachLease visits as many leased keys as maxLeasePages hold, and reports whether those were all.
func eachLease(ctx context.Context, q store.Inspection, visit func(e *queue.Entry, now queue.Time)) (all bool, err error) {
	// A renewal moves a key to the end of the listing, where it is met again.
	seen := map[string]bool{}
	var after queue.Cursor
	for pages := 0; !all && pages < maxLeasePages; pages++ {
		page, err := q.List(ctx, queue.Leased, after, queue.BatchSize)
		if err != nil {
			return false, err
		}
		for i := range page.Entries {
			e := &page.Entries[i]
			if after = e.Cursor; !seen[e.Key] && e.Record.State() == queue.Leased {
				seen[e.Key] = true
				visit(e, page.Now)
			}
		}
		all = len(page.Entries) < queue.BatchSize
	}
	return all, nil
}
