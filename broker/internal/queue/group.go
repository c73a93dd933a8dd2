package queue

import (
	"cmp"
	"slices"
	"time"
)

// Grouping says how a queue's keys get their groups. The numbers are stored.
type Grouping uint8

// The ways to group keys. Under ByNamespace and ByName, a group that an event names overrides the default.
const (
	Ungrouped Grouping = iota
	// ByNamespace puts a key in the group that is named for its namespace.
	ByNamespace
	// ByName puts a key in the group "", and leaves it to the brokers to name another.
	ByName
)

// DefaultGroup returns the group of a key for which no event has named one.
func (by Grouping) DefaultGroup(key string) string {
	if name := Namespace(key); by == ByNamespace && len(name) <= MaxGroupBytes {
		return name
	}
	return ""
}

// GroupPolicy has the limits that hold for each group. A zero limit or BreakerFailures is off.
type GroupPolicy struct {
	By              Grouping
	MaxInFlight     int
	RateLimit       Rate
	BreakerFailures int
	BreakerCooldown time.Duration
}

// Membership says which group a key is in.
type Membership struct{ Key, Group string }

// GroupState says whether a group's ready keys can start. The numbers are stored, and
// give the order of a listing.
type GroupState uint8

// The states of a group.
const (
	GroupOpen GroupState = iota
	GroupBroken
	GroupHeld
	GroupLimited
)

func (s GroupState) String() string { return [...]string{"open", "broken", "held", "limited"}[s] }

// Group is all that a queue knows about one group. The zero Group is one without keys.
//
// A group offers only as many of its ready keys for leasing as it could start, and keeps the others in its
// backlog. So the search for the next key to lease does not have to skip over a blocked group's keys.
type Group struct {
	// Keys counts its keys that are not absent, and Leased the runs that began in it.
	Keys, Leased int
	// Bands counts its ready keys, in order of band.
	Bands []GroupBand

	Bucket    Bucket
	HeldUntil Time
	Breaker   Breaker
	// Reason is that of the hold, or else the last error while the breaker is open.
	Reason string
}

// GroupBand counts a group's ready keys in one band.
type GroupBand struct {
	Band             Band
	Offered, Backlog int
}

// Breaker stops a group whose runs keep failing.
type Breaker struct {
	// Failures counts the runs that have failed in a row. If all were runs of the same key, OnlyKey is that
	// key: one failing key does not open the breaker.
	Failures int
	OnlyKey  string
	// Cooldown is zero while the breaker is closed. Otherwise one run may start from ProbeAt
	// on, and Probe is its token until it ends.
	Cooldown time.Duration
	ProbeAt  Time
	Probe    uint64
}

// IsOpen says whether the breaker holds the group back.
func (b *Breaker) IsOpen() bool { return b.Cooldown != 0 }

// NamedGroup is a listed group.
type NamedGroup struct {
	Name string
	Group
}

// Advance clears a hold or rate-limit debt that has expired, and the state of limits that the policy no longer
// sets. A store calls it before it uses the group.
func (g *Group) Advance(p *Policy, now Time) {
	if g.Bucket.Cap(p.Groups.RateLimit, now); Time(g.Bucket) <= now || p.Groups.RateLimit.Limit == 0 {
		g.Bucket = 0
	}
	if g.HeldUntil <= now {
		g.HeldUntil = 0
	}
	if p.Groups.BreakerFailures == 0 {
		g.Breaker = Breaker{}
	}
	g.forgetReason()
}

func (g *Group) forgetReason() {
	if g.HeldUntil == 0 && !g.Breaker.IsOpen() {
		g.Reason = ""
	}
}

// Band returns the counts of a band, and adds the band if need be. The pointer is valid until the next call.
func (g *Group) Band(band Band) *GroupBand {
	i, found := slices.BinarySearchFunc(g.Bands, band, func(b GroupBand, band Band) int { return cmp.Compare(b.Band, band) })
	if !found {
		g.Bands = slices.Insert(g.Bands, i, GroupBand{Band: band})
	}
	return &g.Bands[i]
}

// Ready counts the group's ready keys.
func (g *Group) Ready() (n int) {
	for _, b := range g.Bands {
		n += b.Offered + b.Backlog
	}
	return n
}

// Allows returns how many runs the group could start now, up to BatchSize.
func (g *Group) Allows(p *Policy, now Time) int {
	n := min(BatchSize, room(p.Groups.MaxInFlight, g.Leased), g.Bucket.Allows(p.Groups.RateLimit, now))
	switch b := &g.Breaker; {
	case g.HeldUntil != 0, b.IsOpen() && (b.Probe != 0 || b.ProbeAt > now):
		return 0
	case b.IsOpen():
		return min(n, 1)
	}
	return n
}

// Offers says whether a key that becomes ready in a band is offered at once.
func (g *Group) Offers(p *Policy, now Time, band Band) bool {
	b := g.Band(band)
	return b.Backlog == 0 && b.Offered < g.Allows(p, now)
}

// Shortfall returns how many keys the band should move from its backlog to its offered keys, if its group may
// start allowed runs.
func (b GroupBand) Shortfall(allowed int) int { return max(0, min(b.Backlog, allowed-b.Offered)) }

// Start charges the group for a lease.
func (g *Group) Start(p *Policy, now Time, token uint64) {
	g.Bucket.Spend(p.Groups.RateLimit, now, 1)
	if g.Breaker.IsOpen() {
		g.Breaker.Probe = token
	}
}

// Settle applies the outcome of a run that began in the group, and adjusts it for the run's key.
func (g *Group) Settle(p *Policy, now Time, o *Outcome) {
	if o.HoldGroup > 0 {
		// The key gets no hold of its own, since that would remain after an administrator released the group.
		g.HeldUntil, g.Reason, o.After = max(g.HeldUntil, now.Add(o.HoldGroup)), cutReason(o.Error), 0
	}
	switch {
	case p.Groups.BreakerFailures == 0:
	case o.Result == Ack:
		g.Breaker = Breaker{}
		g.forgetReason()
	case o.Result == Nack:
		if g.Breaker.fail(p, now, o); g.Breaker.IsOpen() && g.HeldUntil == 0 {
			g.Reason = cutReason(o.Error)
		}
	}
}

func (b *Breaker) fail(p *Policy, now Time, o *Outcome) {
	if b.Failures++; b.Failures == 1 {
		b.OnlyKey = o.Key
	} else if b.OnlyKey != o.Key {
		b.OnlyKey = ""
	}
	switch o.Excused = b.IsOpen(); {
	case b.IsOpen() && b.Probe == o.Token:
		b.Cooldown = min(2*b.Cooldown, max(p.Groups.BreakerCooldown, p.MaxDelay))
		// This key waits longer, so that another key is the next probe. The fault may now be the key's alone.
		b.ProbeAt, o.SitOut = now.Add(b.Cooldown), b.Cooldown
	case !b.IsOpen() && b.Failures >= p.Groups.BreakerFailures && b.OnlyKey == "":
		b.Cooldown, b.ProbeAt = p.Groups.BreakerCooldown, now.Add(p.Groups.BreakerCooldown)
	}
}

// Hold is an administrator's request to hold the group for d. A zero d releases the group, and closes its
// breaker.
func (g *Group) Hold(now Time, d time.Duration, reason string) {
	if d > 0 {
		g.HeldUntil, g.Reason = now.Add(d), cutReason(reason)
	} else {
		g.HeldUntil, g.Reason, g.Breaker = 0, "", Breaker{}
	}
}

// cutReason truncates text to MaxReasonBytes. It may cut in the middle of a UTF-8 character.
func cutReason(text string) string { return text[:min(len(text), MaxReasonBytes)] }

// State returns the group's state.
func (g *Group) State(p *Policy, now Time) GroupState {
	switch {
	case g.HeldUntil != 0:
		return GroupHeld
	case g.Breaker.IsOpen():
		return GroupBroken
	case g.Ready() > 0 && g.Allows(p, now) == 0:
		return GroupLimited
	}
	return GroupOpen
}

// IsIdle says whether the store can forget the group.
func (g *Group) IsIdle() bool { return g.Keys+g.Leased == 0 && g.HeldUntil == 0 && g.Bucket == 0 }

// WakeAt returns when the store must next look at the group, or zero for never.
func (g *Group) WakeAt(p *Policy, now Time) Time {
	allowed, at := g.Allows(p, now), g.HeldUntil
	if slices.ContainsFunc(g.Bands, func(b GroupBand) bool { return b.Shortfall(allowed) > 0 }) {
		return now
	}
	if g.Breaker.ProbeAt > now {
		at = Earliest(at, g.Breaker.ProbeAt)
	}
	if g.Ready() > 0 {
		at = Earliest(at, g.Bucket.RefillAt(p.Groups.RateLimit, now))
	}
	if g.Keys+g.Leased == 0 {
		at = Earliest(at, Time(g.Bucket))
	}
	return at
}
