package storetest

import "github.com/reconq/reconq/broker/internal/queue"

// model checks the guarantees from the calls and their answers alone. It shares no
// logic with queue.Record, so it also finds a fault that both stores have.
type model struct {
	fail   func(format string, args ...any)
	policy queue.Policy
	paused bool
	now    queue.Time
	token  uint64
	keys   map[string]*keyModel
	groups groupModel
}

type keyModel struct {
	// must says that a run has to start. mustUnlessParked says the same for Wait events, which do not wake a
	// parked key. When the timer fires it sets mustUnlessParked, and also must if timerWakes is set.
	must, mustUnlessParked, mayBeParked bool
	timerWakes                          bool
	timer                               queue.Time
	// may says that something has asked for a run since the last. Each of delays
	// can account for one more.
	may    bool
	delays int

	// token is that of the lease, until it is settled. lapsed says that the lease's time has run out. The store
	// may not have noticed yet, and may still honour the token if the clock then steps back.
	token   uint64
	expires queue.Time
	lapsed  bool
	// group is the one that the lease counts against.
	group string
	// No run may start before heldUntil, or before spacedUntil.
	heldUntil, spacedUntil queue.Time
}

func (k *keyModel) live() bool { return k.token != 0 && !k.lapsed }

func newModel(fail func(string, ...any)) *model {
	m := &model{fail: fail, keys: map[string]*keyModel{}, groups: groupModel{heldUntil: map[string]queue.Time{}, starts: map[string][]queue.Time{}}}
	for _, key := range keys {
		m.keys[key] = &keyModel{}
	}
	return m
}

func (m *model) setPolicy(p queue.Policy) {
	if p.Groups.By != m.policy.Groups.By {
		clear(m.groups.heldUntil)
		for key, k := range m.keys {
			k.group = p.Groups.By.DefaultGroup(key)
		}
	}
	clear(m.groups.starts)
	m.policy = p
}

func (m *model) setTime(now queue.Time) {
	m.now = now
	m.groups.setTime(now)
	for _, k := range m.keys {
		if k.token != 0 && k.expires <= now {
			k.lapsed, k.may = true, true
		}
		if k.timer != 0 && k.timer <= now {
			k.must, k.mustUnlessParked = k.must || k.timerWakes, true
			k.timer, k.timerWakes = 0, false
		}
		if k.heldUntil <= now {
			k.heldUntil = 0
		}
		if k.spacedUntil <= now {
			k.spacedUntil = 0
		}
	}
}

func (m *model) accepted(events ...queue.Event) {
	for _, e := range events {
		switch k := m.keys[e.Key]; {
		case e.Delay > 0:
			k.delays++
			k.timer = queue.Earliest(k.timer, m.now.Add(e.Delay))
			k.timerWakes = k.timerWakes || e.Backoff != queue.Wait
		case e.Backoff == queue.Wait:
			k.may, k.mustUnlessParked = true, true
		default:
			k.may, k.must = true, true
		}
	}
}

func (m *model) exchanged(request queue.Exchange, x queue.Exchanged) {
	for i, r := range request.Renewals {
		if k := m.checkToken(r.Key, r.Token, x.Renewed[i] != queue.Term{}); k != nil {
			if m.now.Add(x.Renewed[i].TTL) < k.expires {
				m.fail("a renewal shortened the lease of %s", r.Key)
			}
			k.expires, k.lapsed = m.now.Add(x.Renewed[i].TTL), false
		}
	}
	for i, o := range request.Outcomes {
		if k := m.checkToken(o.Key, o.Token, x.Settled[i]); k != nil {
			m.settled(k, o)
		}
	}
	if x.TookEvents {
		m.accepted(request.Events...)
	}
	for _, d := range x.Deliveries {
		m.delivered(d)
	}
}

// checkToken returns the key if the store honoured the token.
func (m *model) checkToken(key string, token uint64, honoured bool) *keyModel {
	k := m.keys[key]
	switch {
	case honoured && (token != k.token || k.expires <= m.now):
		m.fail("the stale token %d of %s was honoured", token, key)
	case honoured:
		return k
	case token == k.token && k.live():
		m.fail("the live lease of %s was freed", key)
	}
	return nil
}

func (m *model) settled(k *keyModel, o queue.Outcome) {
	k.token = 0
	k.mayBeParked = o.Result == queue.Terminal || (o.Result == queue.Nack && (m.policy.MaxAttempts > 0 || m.policy.GiveUpAfter > 0))
	if o.HoldGroup > 0 && m.policy.Groups.By != queue.Ungrouped {
		m.groups.heldUntil[k.group], o.After = max(m.groups.heldUntil[k.group], m.now.Add(o.HoldGroup)), 0
	}
	if o.Result == queue.Ack && o.After == 0 {
		return
	}
	k.may, k.mustUnlessParked = true, true
	if o.Result == queue.Nack && o.After > 0 && !k.mayBeParked {
		k.heldUntil = m.now.Add(o.After)
	}
}

func (m *model) delivered(d queue.Delivery) {
	k, inFlight, inGroup := m.keys[d.Key], 0, 0
	for _, other := range m.keys {
		if other.live() {
			if inFlight++; other.group == d.Group {
				inGroup++
			}
		}
	}
	if broken := m.groups.started(&m.policy.Groups, d.Group, inGroup); broken != "" {
		m.fail("%s is leased in spite of its group's %s", d.Key, broken)
	}
	switch {
	case k.live():
		m.fail("%s has two holders", d.Key)
	case d.Token <= m.token:
		m.fail("token %d follows %d", d.Token, m.token)
	case m.paused:
		m.fail("a paused queue leased %s", d.Key)
	case m.policy.MaxInFlight > 0 && inFlight >= m.policy.MaxInFlight:
		m.fail("%s is leased past maxInFlight", d.Key)
	case k.heldUntil != 0 || k.spacedUntil != 0:
		m.fail("%s runs before its hold or minInterval has ended", d.Key)
	case !k.may && k.delays == 0:
		m.fail("nothing asked for this run of %s", d.Key)
	case !k.may:
		k.delays--
	}
	k.must, k.mustUnlessParked, k.mayBeParked, k.may = false, false, false, false
	k.group = d.Group
	m.token, k.token, k.expires, k.lapsed = d.Token, d.Token, m.now.Add(d.Term.TTL), false
	if m.policy.MinInterval > 0 {
		k.spacedUntil = m.now.Add(m.policy.MinInterval)
	}
}

func (m *model) retried(chosen []string, states []queue.State) {
	for i, key := range chosen {
		if k := m.keys[key]; states[i] != queue.Absent {
			k.may, k.must, k.heldUntil = true, true, 0
		}
	}
}

func (m *model) dropped(chosen []string) {
	for _, key := range chosen {
		k := m.keys[key]
		*k = keyModel{token: k.token, expires: k.expires, lapsed: k.lapsed, group: k.group, spacedUntil: k.spacedUntil}
	}
}

func (m *model) purged() {
	for key, k := range m.keys {
		switch {
		case k.token == 0:
			m.dropped([]string{key})
		case k.lapsed:
			k.must, k.mustUnlessParked, k.timer, k.timerWakes = false, false, 0, false
		}
	}
}

// drained checks a queue in which nothing more will happen.
func (m *model) drained(stats queue.Stats) {
	for key, k := range m.keys {
		if k.must || k.timer != 0 || (k.mustUnlessParked && !k.mayBeParked) {
			m.fail("%s never got its run: %+v", key, *k)
		}
	}
	if stats.Records != 0 || stats.Waiting+stats.Ready+stats.Leased+stats.Parked+stats.Retrying != 0 {
		m.fail("something is left behind: %+v", stats)
	}
}
