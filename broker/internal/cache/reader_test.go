package cache

import (
	"slices"
	"strings"
	"testing"
	"time"
)

// reader is a subscriber that sleeps until it is woken, and fails the test on
// any update that does not follow from those before it.
type reader struct {
	*Subscription
	t       *testing.T
	wake    chan struct{}
	limit   int
	state   map[string]*Object
	version string
	// rewoundTo is the version of a Rewind whose list has yet to come.
	rewoundTo string
}

func subscribe(t *testing.T, c *Set, scope Scope, o SubscribeOptions) *reader {
	r := &reader{t: t, wake: make(chan struct{}, 1), limit: 3}
	o.Wake = r.wake
	r.Subscription = c.Subscribe(scope, o)
	t.Cleanup(r.Close)
	return r
}

func (r *reader) Rewind(from string) {
	r.rewoundTo = from
	r.Subscription.Rewind(from)
}

func (r *reader) until(what string, condition func() bool) {
	r.t.Helper()
	timeout := time.After(testPatience)
	for !condition() {
		select {
		case <-r.wake:
		case <-timeout:
			r.t.Fatalf("timed out waiting for %s at version %s: %+v", what, r.version, r.Status())
		}
	}
}

func (r *reader) awaitStatus(state SubscriptionState, reason string) (status SubscriptionStatus) {
	r.t.Helper()
	r.until(string(state)+" "+reason, func() bool {
		status = r.Status()
		return status.State == state && status.Reason == reason
	})
	return status
}

func (r *reader) next() (u Update) {
	r.t.Helper()
	r.until("an update", func() (ok bool) {
		u, ok = r.Next(r.limit)
		return ok
	})
	r.check(u)
	return u
}

func (r *reader) check(u Update) {
	r.t.Helper()
	if !u.Listed {
		if r.state == nil || len(u.Changes) > r.limit || before(u.Version, r.version) {
			r.t.Fatalf("after version %q came %+v", r.version, u)
		}
		for _, c := range u.Changes {
			if c.Version == "" {
				continue
			}
			if !before(r.version, c.Version) || before(u.Version, c.Version) {
				r.t.Fatalf("change at %s is out of order between %s and %s", c.Version, r.version, u.Version)
			}
			r.version = c.Version
		}
	}
	if u.Listed && r.state == nil && (u.Restored || slices.ContainsFunc(u.Changes, func(c Change) bool { return c.New != nil })) {
		r.t.Fatalf("the first update is %+v", u)
	}
	for _, c := range u.Changes {
		if u.Listed && c.New == nil && (r.state[c.Old.Key()] == nil || r.state[c.Old.Key()].UID != c.Old.UID) {
			continue // It came and went unread.
		}
		r.apply(c)
	}
	if u.Listed {
		r.relist(u)
	}
	r.version = u.Version
}

func (r *reader) apply(c Change) {
	r.t.Helper()
	if c.New == nil {
		if had := r.state[c.Old.Key()]; had == nil || had.UID != c.Old.UID {
			r.t.Fatalf("delete of %s, but the reader has %+v", c.Old.Key(), had)
		}
		delete(r.state, c.Old.Key())
		return
	}
	if had := r.state[c.New.Key()]; (had == nil) != (c.Old == nil) || had != nil && !sameContent(had, c.Old) {
		r.t.Fatalf("change of %s from %+v, but the reader has %+v", c.New.Key(), c.Old, had)
	}
	r.state[c.New.Key()] = c.New
}

func (r *reader) relist(u Update) {
	r.t.Helper()
	rewound := r.rewoundTo != "" && !before(r.rewoundTo, u.Version) && !u.Restored && len(u.Changes) == 0
	diffed := r.state != nil && !rewound
	state := map[string]*Object{}
	for _, o := range u.Objects {
		state[o.Key()] = o
		if diffed && (r.state[o.Key()] == nil || !sameContent(r.state[o.Key()], o)) {
			r.t.Fatalf("the difference misses %s", o.Key())
		}
	}
	if diffed && len(state) != len(r.state) {
		r.t.Fatalf("the difference leaves %d objects, the list has %d", len(r.state), len(state))
	}
	r.state, r.rewoundTo = state, ""
}

// expectList reads past bookmarks to a listed update with the named objects.
func (r *reader) expectList(want string) Update {
	r.t.Helper()
	u := r.next()
	for !u.Listed && len(u.Changes) == 0 {
		u = r.next()
	}
	var got []string
	for _, o := range u.Objects {
		got = append(got, o.Name)
	}
	if !u.Listed || strings.Join(got, " ") != want {
		r.t.Fatalf("got listed=%v, objects %q, changes %q; want a list of %q", u.Listed, got, describe(u.Changes), want)
	}
	return u
}

// expect reads changes, written as "+created ~updated -deleted", with no list between.
func (r *reader) expect(want string) (changes []Change) {
	r.t.Helper()
	for len(changes) < len(strings.Fields(want)) {
		u := r.next()
		if u.Listed {
			r.t.Fatalf("got a list after %q, want %q", describe(changes), want)
		}
		changes = append(changes, u.Changes...)
	}
	if got := describe(changes); got != want {
		r.t.Fatalf("got changes %q, want %q", got, want)
	}
	return changes
}

func describe(changes []Change) string {
	var words []string
	for _, c := range changes {
		switch {
		case c.Old == nil:
			words = append(words, "+"+c.New.Name)
		case c.New == nil:
			words = append(words, "-"+c.Old.Name)
		default:
			words = append(words, "~"+c.New.Name)
		}
	}
	return strings.Join(words, " ")
}
