package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// FaultSchedule is one history to try.
type FaultSchedule struct {
	Seed     uint64
	scenario *scenario
	brokers  int
	// warm says that the brokers have caught up before the first step.
	warm bool
	// eager says that a worker runs each key as soon as it is stored. Otherwise keys wait for
	// a step, and can be lost with the store's writes.
	eager bool
	// The rest is for scenarios with declared watches. startsOld says which release the workers
	// have at first, and staleReads how they map during a catch-up.
	workerCount           int
	startsOld, staleReads bool

	steps []scheduleStep
}

// scheduleStep is one thing that happens. Each action reads only some of the fields.
type scheduleStep struct {
	action               action
	broker, kind, object int
	// choice picks among an action's variants.
	choice int
}

type action uint8

const (
	write action = iota
	remove
	deliver
	call
	catchUp
	tick
	wait
	work
	connect
	answer
	// The faults follow.
	failCall
	loseAnswer
	delayCall
	crash
	compact
	restore
	loseWrites
	editSpec
	withdrawKind
	disorder
	killWorker
	poison
	release
	actions
)

// needsWorkers reports whether an action is only for scenarios with declared watches.
func (a action) needsWorkers() bool { return a == connect || a == answer || a >= killWorker }

// weights say how often each action is drawn. A schedule has only some of the faults, since
// each brings resyncs that could hide what another has lost.
var weights = [actions]int{
	write: 14, remove: 7, deliver: 18, call: 26, catchUp: 14, tick: 6, wait: 2, work: 3, connect: 4, answer: 12,
	failCall: 3, loseAnswer: 4, delayCall: 3, crash: 4, compact: 5, restore: 1, loseWrites: 3, editSpec: 2, withdrawKind: 3, disorder: 1,
	killWorker: 3, poison: 4, release: 2,
}

// NewSchedule draws the schedule of a seed.
func NewSchedule(seed uint64) FaultSchedule {
	random := rand.New(rand.NewPCG(seed, 0))
	s := FaultSchedule{
		Seed: seed, scenario: scenarios()[random.IntN(len(scenarios()))],
		brokers: 1 + random.IntN(maxBrokers), warm: random.IntN(4) > 0, eager: random.IntN(4) > 0,
	}
	if s.scenario.declared {
		s.workerCount, s.startsOld, s.staleReads = 1+random.IntN(maxWorkers), random.IntN(5) == 0, random.IntN(4) > 0
	}
	var urn []action
	for a, weight := range weights {
		if (action(a) < failCall || random.IntN(3) == 0) && (s.scenario.declared || !action(a).needsWorkers()) {
			urn = append(urn, slices.Repeat([]action{action(a)}, weight)...)
		}
	}
	s.steps = make([]scheduleStep, 10+random.IntN(50))
	for i := range s.steps {
		s.steps[i] = scheduleStep{urn[random.IntN(len(urn))], random.IntN(s.brokers), random.IntN(s.scenario.kinds), random.IntN(objectsPerKind), random.IntN(12)}
	}
	return s
}

// Shorten returns a schedule that still fails, from which no single step can be left out.
func (s FaultSchedule) Shorten(plant Plant) FaultSchedule {
	for again := true; again; {
		again = false
		for i := len(s.steps) - 1; i >= 0; i-- {
			shorter := s
			if shorter.steps = slices.Delete(slices.Clone(s.steps), i, i+1); Run(shorter, plant) != nil {
				s, again = shorter, true
			}
		}
	}
	return s
}

// String writes the schedule as a script.
func (s FaultSchedule) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "seed %d: %d brokers, caught up at the start: %t, keys run at once: %t\nspec: %s\n", s.Seed, s.brokers, s.warm, s.eager, s.scenario.spec)
	if s.scenario.declared {
		fmt.Fprintf(&text, "%d workers watch %d kinds and read through %v; old release at the start: %t, stale reads: %t\n", s.workerCount, s.scenario.kinds, s.scenario.hops, s.startsOld, s.staleReads)
	}
	for i, step := range s.steps {
		fmt.Fprintf(&text, "%3d %s\n", i+1, step)
	}
	return text.String()
}

func (s scheduleStep) duration() time.Duration {
	return [...]time.Duration{100 * time.Millisecond, 500 * time.Millisecond, time.Second, 3 * time.Second}[s.choice%4]
}

// target is the object that a written one points at.
func (s scheduleStep) target() int { return s.choice % objectsPerKind }

// lostWrites is how many of its latest calls the store loses. The largest is all of them.
func (s scheduleStep) lostWrites() int { return [...]int{1, 2, 4, 8, 16, 1 << 20}[s.choice%6] }

// changesRules says whether an edit of the spec makes brokers start their feeds anew.
func (s scheduleStep) changesRules() bool { return s.choice%3 > 0 }

func (s scheduleStep) worker() int      { return s.choice % maxWorkers }
func (s scheduleStep) readsStale() bool { return s.choice > 3 }

// takesPart says whether a broker works during a wait. The others are frozen.
func (s scheduleStep) takesPart(broker int) bool {
	return broker == s.broker || s.choice>>broker&1 == 1
}

func (s scheduleStep) String() string {
	broker, kind := brokerName(s.broker), kindNames[s.kind]
	switch s.action {
	case write:
		return fmt.Sprintf("write %s %s, pointing at %s", kind, objectNames[s.object], objectNames[s.target()])
	case remove:
		return fmt.Sprintf("delete %s %s", kind, objectNames[s.object])
	case deliver:
		return fmt.Sprintf("%s's API server sends its next answer about %ss (variant %d)", broker, kind, s.choice)
	case call:
		return broker + " goes on to its next call to the store"
	case catchUp:
		return broker + " catches up, after a start if it is down"
	case tick:
		return fmt.Sprintf("%v passes", s.duration())
	case wait:
		var working []string
		for b := range maxBrokers {
			if s.takesPart(b) {
				working = append(working, brokerName(b))
			}
		}
		return fmt.Sprintf("%v passes, in which only %s may work", waitTicks*waitTick, strings.Join(working, " and "))
	case work:
		return "a worker runs the ready keys"
	case connect:
		return fmt.Sprintf("worker %d, or the last, connects to %s", s.worker(), broker)
	case answer:
		return fmt.Sprintf("worker %d, or the last, answers a batch (stale reads: %t)", s.worker(), s.readsStale())
	case killWorker:
		return fmt.Sprintf("worker %d, or the last, loses its stream", s.worker())
	case poison:
		return fmt.Sprintf("handlers start or stop failing on %s %s", kind, objectNames[s.object])
	case release:
		return fmt.Sprintf("worker %d, or the last, is replaced by one of the other release, on %s", s.worker(), broker)
	case failCall:
		return broker + "'s call fails before it reaches the store"
	case loseAnswer:
		return broker + "'s call is carried out, and its answer is lost"
	case delayCall:
		return broker + "'s call times out, and arrives before the next tick"
	case crash:
		return broker + " crashes"
	case compact:
		return "the cluster's history is compacted"
	case restore:
		return "etcd is restored, unless it has been"
	case loseWrites:
		return fmt.Sprintf("the store loses up to %d calls", s.lostWrites())
	case editSpec:
		return fmt.Sprintf("the spec is edited (other rules: %t)", s.changesRules())
	case withdrawKind:
		return fmt.Sprintf("%s's API server stops or starts serving %ss", broker, kind)
	default:
		return kind + "s get versions that are counted for each object"
	}
}
