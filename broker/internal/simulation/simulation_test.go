package simulation

import (
	"flag"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first schedule's seed")
	schedules = flag.Uint64("schedules", 1000, "how many schedules to run")
)

// search returns the lowest of some seeds whose schedule fails, if any does.
func search(first, count uint64, plant Plant) (seed uint64, found bool) {
	var next, end atomic.Uint64
	next.Store(first)
	end.Store(first + count)
	var searchers errgroup.Group
	for range runtime.GOMAXPROCS(0) {
		searchers.Go(func() error {
			for seed := next.Add(1) - 1; seed < end.Load(); seed = next.Add(1) - 1 {
				if Run(NewSchedule(seed), plant) == nil {
					continue
				}
				for old := end.Load(); seed < old && !end.CompareAndSwap(old, seed); old = end.Load() {
				}
			}
			return nil
		})
	}
	_ = searchers.Wait()
	return end.Load(), end.Load() < first+count
}

func explain(seed uint64, plant Plant) string {
	short := NewSchedule(seed).Shorten(plant)
	return fmt.Sprintf("%v\n%vRepeat it with: make simulate SEED=%d SCHEDULES=1", Run(short, plant), short, seed)
}

func TestSchedules(t *testing.T) {
	if seed, found := search(*firstSeed, *schedules, NoPlant); found {
		t.Fatal(explain(seed, NoPlant))
	}
	t.Logf("%d schedules passed", *schedules)
}

// Each of these seeds has a history that the first thousand lack.
func TestRareSchedules(t *testing.T) {
	for history, seed := range map[string]uint64{
		"a lookup misses a Site whose delete is set aside, and then lost": 706_067,
		"two brokers find a restore at different versions":                15_081,
		"an answer is lost between two batches of a worker's keys":        731_840,
	} {
		if Run(NewSchedule(seed), NoPlant) != nil {
			t.Errorf("%s: %s", history, explain(seed, NoPlant))
		}
	}
}

// searchFrom has, for a fault that takes long to find, a seed shortly before one that shows it.
var searchFrom = map[Plant]uint64{
	LostWritesUnnoticed: 23_150, ProbesUnanswered: 1350, LeftoversDropped: 1900, MappedBeforeRaising: 1050, FailureWithoutResync: 59_100,
}

func TestPlantedFaultsAreFound(t *testing.T) {
	for _, plant := range Plants {
		t.Run(string(plant), func(t *testing.T) {
			seed, found := search(max(1, searchFrom[plant]), 100_000, plant)
			if !found {
				t.Fatal("no schedule failed")
			}
			if err := Run(NewSchedule(seed), NoPlant); err != nil {
				t.Fatalf("seed %d fails without the fault too: %v", seed, err)
			}
			t.Log(explain(seed, plant))
		})
	}
}

// This takes too many steps in one order for a search to find it.
func TestTheStoreLosesTheFirstKeysOfATask(t *testing.T) {
	fanOut := scenarios()[9]
	s := FaultSchedule{scenario: fanOut, brokers: 1, workerCount: 1, warm: true, steps: []scheduleStep{
		{action: write, kind: sites, object: 2}, {action: catchUp}, {action: work},
		{action: write, kind: secrets}, {action: deliver, kind: secrets},
		{action: call}, {action: call}, {action: answer}, {action: call}, {action: loseWrites}, {action: catchUp},
	}}
	if err := Run(s, NoPlant); err != nil {
		t.Errorf("%v\n%v", err, s)
	}
	if Run(s, LostKeysUnnoticed) == nil {
		t.Errorf("the schedule passes although the loss goes unnoticed:\n%v", s)
	}
}

// A Site is deleted, comes back with a restore, and is deleted again before any broker has listed it.
// Only a broker that still has the Site in its cache can tell, and so only that one owes a run.
func TestADeleteIsRepeatedAfterARestore(t *testing.T) {
	start := FaultSchedule{scenario: scenarios()[0], brokers: 2, warm: true, eager: true}
	first := []scheduleStep{{action: remove}, {action: catchUp, broker: 1}}
	second := []scheduleStep{{action: restore}, {action: remove}}

	forgotten := start
	forgotten.steps = slices.Concat(first, []scheduleStep{{action: deliver}}, second)
	if err := Run(forgotten, NoPlant); err != nil {
		t.Errorf("%v\n%v", err, forgotten)
	}

	cached := start
	cached.steps = slices.Concat(first, second)
	if err := Run(cached, NoPlant); err != nil {
		t.Errorf("%v\n%v", err, cached)
	}
	if Run(cached, ListNotCompared) == nil {
		t.Errorf("the schedule passes although a broker drops the delete that it has seen:\n%v", cached)
	}
}

// A restore undoes an edit, and the store then loses every trace of that edit. The only sign
// that is left is a checkpoint that is ahead of the cluster.
func TestTheStoreLosesWritesAfterARestore(t *testing.T) {
	edited := []scheduleStep{{action: work}, {action: write}, {action: catchUp}, {action: work}}
	for name, steps := range map[string][]scheduleStep{
		"before a new broker has probed": {{action: crash}, {action: restore}, {action: catchUp}},
		"after the gap was closed":       {{action: restore}, {action: catchUp}},
	} {
		// Each of these steps takes one more call from the store.
		for calls := range 24 {
			s := FaultSchedule{scenario: scenarios()[0], brokers: 1, warm: true}
			s.steps = slices.Concat(edited, steps, slices.Repeat([]scheduleStep{{action: loseWrites, choice: 1}}, calls))
			if err := Run(s, NoPlant); err != nil {
				t.Errorf("%s: %v\n%v", name, err, s)
			}
		}
	}
}

func TestASeedFixesWhatHappens(t *testing.T) {
	seed, _ := search(1, 20_000, HeldDelete)
	if first, second := explain(seed, HeldDelete), explain(seed, HeldDelete); first != second {
		t.Errorf("one seed gave two scripts:\n%s\n%s", first, second)
	}
}
