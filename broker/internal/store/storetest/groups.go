package storetest

import (
	"cmp"

	"github.com/reconq/reconq/broker/internal/queue"
)

// regroup moves keys to the group in the field of that name.
func (r *runner) regroup() (phrase, error) {
	var members []queue.Membership
	name := r.text("group")
	for _, key := range r.words() {
		members = append(members, queue.Membership{Key: key, Group: name})
	}
	return say("ok"), r.q.Regroup(r.t.Context(), members)
}

// hold holds a group for a duration, or without one releases it.
func (r *runner) hold() (phrase, error) {
	_, err := r.q.Hold(r.t.Context(), r.word(), r.duration("for"), r.text("reason"))
	return say("ok"), err
}

// group answers with a group's state, or "idle" if the store has nothing of it.
func (r *runner) group() (phrase, error) {
	page, err := r.q.ListGroups(r.t.Context(), 0, r.words())
	if err != nil || page.Groups[0].IsIdle() {
		return say("idle"), err
	}
	g, p := &page.Groups[0], &r.spec.Policy
	g.Advance(p, page.Now)
	return say(g.State(p, page.Now).String()).with("keys", g.Keys).with("ready", g.Ready()).with("leased", g.Leased).
		with("until", sinceEpoch(g.HeldUntil)).with("failures", g.Breaker.Failures).with("probe", sinceEpoch(g.Breaker.ProbeAt)).
		with("reason", cmp.Or(g.Reason, "none")), nil
}

// groups answers with the groups that are not open.
func (r *runner) groups() (phrase, error) {
	page, err := r.q.ListGroups(r.t.Context(), queue.BatchSize, nil)
	var names []string
	for _, g := range page.Groups {
		names = append(names, g.Name)
	}
	return say(names...), err
}
