package memstore

import "github.com/reconq/reconq/broker/internal/queue"

// turns is the state of fairness, under which a ready key's position is its round.
type turns struct {
	// rounds has the current round of each band. lastRounds has, for each namespace or group in a band, the
	// last round in which it has a key.
	rounds     map[queue.Band]tally
	lastRounds map[turnOwner]tally
}

// turnOwner is a namespace or a group, within one band.
type turnOwner struct {
	band queue.Band
	name string
}

// tally is a round, and how many ready keys it is kept for.
type tally struct {
	round int64
	keys  int
}

func newTurns() turns { return turns{map[queue.Band]tally{}, map[turnOwner]tally{}} }

func turnOf(key string, e *entry) turnOwner {
	if e.turn == queue.FairByGroup {
		return turnOwner{e.Band(), e.Group}
	}
	return turnOwner{e.Band(), queue.Namespace(key)}
}

// takeTurn assigns a key to the first future round in which its namespace or group has no key yet, and returns
// that round.
func (t *turns) takeTurn(of turnOwner, lastPosition int64) int64 {
	current, last := t.rounds[of.band], t.lastRounds[of]
	if current.keys == 0 {
		current.round = lastPosition
	}
	round := max(current.round, last.round) + 1
	t.rounds[of.band] = tally{current.round, current.keys + 1}
	t.lastRounds[of] = tally{round, last.keys + 1}
	return round
}

func (t *turns) leaveTurn(of turnOwner, round int64, leased bool) {
	if current := t.rounds[of.band]; leased {
		t.rounds[of.band] = tally{max(current.round, round), current.keys}
	}
	release(t.rounds, of.band)
	release(t.lastRounds, of)
}

func release[K comparable](tallies map[K]tally, k K) {
	if t := tallies[k]; t.keys > 1 {
		tallies[k] = tally{t.round, t.keys - 1}
	} else {
		delete(tallies, k)
	}
}
