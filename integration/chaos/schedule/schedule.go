// Package schedule draws the faults of a chaos run from its seed.
package schedule

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	roundLength = 20 * time.Second
	faultEvery  = 3 * time.Second
	// longest is well past a lease, so that a fault can cost a worker its keys.
	shortest, longest = 300 * time.Millisecond, 7 * time.Second
)

// MinDuration leaves each of two rounds room for its faults.
const MinDuration = 10 * time.Second

// Round is a stretch of writes and faults. A quiet point follows it.
type Round struct {
	Length time.Duration
	// Faults are in the order of their start. They overlap, but never on one part.
	Faults []Fault
}

// New returns rounds that add up to duration, which is at least MinDuration. The
// same arguments give the same rounds.
//
// A resync runs every key, and so hides an event that was lost before it. Only
// every other round has faults that can cause one, early in the round, and for
// three seeds in four the last round has none. The first such round also has a held
// delete, after its middle. Each round but the first also loses an index.
func New(seed uint64, duration time.Duration) []Round {
	random, forIndexes := rand.New(rand.NewPCG(seed, 0)), rand.New(rand.NewPCG(seed, 2))
	var calm, resyncing deck
	for _, kind := range Kinds() {
		switch {
		case kind == HoldDelete || kind == DeleteIndex:
		case kind.MayResync():
			resyncing.kinds = append(resyncing.kinds, kind)
		default:
			calm.kinds = append(calm.kinds, kind)
		}
	}
	rounds := make([]Round, max(2, int(duration/roundLength)))
	for i := range rounds {
		d := dealer{random, Round{Length: duration / time.Duration(len(rounds))}}
		if fromEnd := len(rounds) - 1 - i; (fromEnd%2 == 1) != (seed%4 == 0) {
			d.addResyncing(resyncing.draw(random))
			if i < 2 {
				d.addHeldDelete()
			}
		}
		for range max(4, int(d.Length/faultEvery)) {
			if kind := calm.draw(random); !d.add(kind, d.Length) {
				calm.left = append(calm.left, kind)
			}
		}
		// The first round shows that no other fault makes a broker report a loss.
		if i > 0 {
			d.random = forIndexes
			d.add(DeleteIndex, d.Length)
		}
		slices.SortStableFunc(d.Faults, func(a, b Fault) int { return cmp.Compare(a.At, b.At) })
		rounds[i] = d.Round
	}
	return rounds
}

// deck deals every kind once before it deals any again.
type deck struct{ kinds, left []Kind }

func (d *deck) draw(random *rand.Rand) Kind {
	if len(d.left) == 0 {
		d.left = slices.Clone(d.kinds)
		random.Shuffle(len(d.left), func(i, j int) { d.left[i], d.left[j] = d.left[j], d.left[i] })
	}
	kind := d.left[0]
	d.left = d.left[1:]
	return kind
}

// dealer fills one round.
type dealer struct {
	random *rand.Rand
	Round
}

func (d *dealer) between(least, most time.Duration) time.Duration {
	return (least + time.Duration(d.random.Int64N(int64(most-least)+1))).Truncate(time.Millisecond)
}

func (d *dealer) some(n, of int) []int { return slices.Sorted(slices.Values(d.random.Perm(of)[:n])) }

func (d *dealer) addResyncing(kind Kind) {
	if kind != CompactEtcd {
		d.add(kind, d.Length/2)
		return
	}
	// Compaction costs a history only if brokers need it: they are all down, and the
	// API server's own cache goes too.
	at, step := d.between(0, d.Length/8), d.Length/16
	d.Faults = append(d.Faults,
		Fault{Kind: KillAllBrokers, At: at, For: 6 * step, Targets: d.some(Brokers, Brokers)},
		Fault{Kind: CompactEtcd, At: at + 2*step},
		Fault{Kind: RestartAPIServer, At: at + 3*step})
}

// addHeldDelete places a held delete after the faults of addResyncing.
func (d *dealer) addHeldDelete() {
	step := d.Length / 16
	d.Faults = append(d.Faults, Fault{Kind: HoldDelete, At: d.between(9*step, 10*step), For: d.between(shortest, 2*step), Targets: d.some(1, Brokers)})
}

// add places a fault that ends by a time, and reports whether it found room.
func (d *dealer) add(kind Kind, by time.Duration) bool {
	for range 50 {
		f := Fault{Kind: kind, For: d.between(shortest, min(longest, by/2))}
		f.At = d.between(by/20, by-f.For)
		switch part := kind.Part(); {
		case kind == KillAllBrokers:
			f.Targets = d.some(Brokers, Brokers)
		case part == Broker || kind == HideKind:
			f.Targets = d.some(1+d.random.IntN(Brokers-1), Brokers)
		case part == RedisLink || part == APILink:
			f.Targets = d.some(1+d.random.IntN(Brokers), Brokers)
		case part == Worker || part == WorkerLink:
			f.Targets = d.some(1+d.random.IntN(Workers-2), Workers)
		}
		if kind.Part() == WorkerLink {
			f.Brokers = d.some(1+d.random.IntN(Brokers), Brokers)
		}
		switch kind {
		case DelayWorkerLink, DelayRedisLink, DelayAPILink:
			f.Delay = d.between(20*time.Millisecond, 1200*time.Millisecond)
		case FlushRedis, DeleteIndex:
			f.For = 0
		}
		if !slices.ContainsFunc(d.Faults, f.clashes) {
			d.Faults = append(d.Faults, f)
			return true
		}
	}
	return false
}

func (f Fault) clashes(other Fault) bool {
	return f.At <= other.At+other.For && other.At <= f.At+f.For &&
		slices.ContainsFunc(f.Parts(), func(part string) bool { return slices.Contains(other.Parts(), part) })
}

// Parts names what the fault needs to itself, in an order that all faults share.
func (f Fault) Parts() []string {
	if f.Kind == HoldDelete {
		// Its steps wait for each other, so nothing else may break a broker or a server.
		parts := []string{string(APIServer), string(Redis)}
		for n := range Brokers {
			parts = append(parts, Broker.numbered(n), RedisLink.numbered(n), APILink.numbered(n))
		}
		return parts
	}
	if len(f.Targets) == 0 {
		return []string{string(f.Kind.Part())}
	}
	parts := make([]string, len(f.Targets))
	for i, target := range f.Targets {
		parts[i] = f.Kind.Part().numbered(target)
	}
	return parts
}

func (p Part) numbered(n int) string { return fmt.Sprintf("%s-%d", p, n) }
