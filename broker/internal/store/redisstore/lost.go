package redisstore

import (
	"context"

	"github.com/reconq/reconq/broker/internal/queue"
)

// lostCall is an exchange whose result never came. Redis may have run it, or may yet,
// as after a stall. Its keys would then be leased to nobody, wait out their leases
// and count a failure each.
type lostCall struct {
	// slot is not reused until the broker knows whether the call ran.
	slot     *callSlot
	renewals int
}

// recoverLost finds out what became of the lost calls, and releases their keys.
func (q *handle) recoverLost(ctx context.Context) error {
	for {
		q.mu.Lock()
		if len(q.lost) == 0 {
			q.mu.Unlock()
			return nil
		}
		call := q.lost[0]
		q.lost = q.lost[1:]
		q.mu.Unlock()

		if err := q.recoverCall(ctx, call); err != nil {
			q.lose(call)
			return err
		}
		q.returnCallSlot(call.slot)
	}
}

func (q *handle) lose(call lostCall) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.lost = append(q.lost, call)
}

func (q *handle) recoverCall(ctx context.Context, call lostCall) error {
	r, err := q.send(ctx, call.slot, q.store.scripts.accountFor, nil)
	if err != nil || r.rest == "" {
		return err
	}
	var release queue.Exchange
	for _, d := range r.exchanged(call.renewals).Deliveries {
		release.Outcomes = append(release.Outcomes, queue.Outcome{Key: d.Key, Token: d.Token, Result: queue.Release})
	}
	if len(release.Outcomes) > 0 {
		_, err = q.run(ctx, q.store.scripts.exchange, packExchange(&release))
	}
	return err
}
