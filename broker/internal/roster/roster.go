// Package roster is what a queue's brokers agree on about its workers: which watches they have
// declared, which revisions of them have mapped, and which broker's worker maps each watch.
//
// The store keeps a roster as one JSON value, and each broker replaces it with the result of
// [Roster.Update] unless another has come first. The package does no I/O and reads no clock.
package roster

import (
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
)

const (
	// MaxWatches is how many declared watches a queue can have.
	MaxWatches = 256

	// presenceTTL is how long a broker's presence counts, and with it the broker's claims.
	// renewAfter is when the broker writes it again although nothing has changed.
	presenceTTL = 3 * time.Second
	renewAfter  = time.Second

	// workerGrace lets a worker reconnect without counting as gone. It is the same for its revision
	// and for its watches, so that a release that drops a watch causes one resync.
	workerGrace = 5 * time.Second
	// dropAfter is how long a watch is kept while there are workers and none declares it.
	dropAfter = 10 * time.Minute
	// longestStep is the most time that one update counts, so that an outage counts for little.
	longestStep = 2 * time.Second
)

// Roster is a queue's roster. The zero value is that of a queue without declarations.
type Roster struct {
	// Updated is the store's time at the last update.
	Updated queue.Time `json:"updated"`
	// Watches are by name.
	Watches map[string]*DeclaredWatch `json:"watches,omitempty"`
	// Revisions are those whose workers may have mapped changes since their last resync. Each value is how long
	// the revision has had no worker while another revision had one.
	Revisions map[string]time.Duration `json:"revisions,omitempty"`
	// Brokers are by name.
	Brokers map[string]Presence `json:"brokers,omitempty"`
}

// DeclaredWatch is a declared watch.
type DeclaredWatch struct {
	Declaration
	// Claim names the broker whose worker maps the watch's changes, or is empty. It is an
	// optimisation: two mappers cause spare runs, and never lost ones.
	Claim string `json:"claim,omitempty"`
	// Undeclared is for how long the queue has had workers and none has declared the watch.
	Undeclared time.Duration `json:"undeclared,omitempty"`
}

// Abandoned reports whether the queue has had workers for workerGrace and none has declared the watch, as after
// a release that drops it. Nobody maps its changes then, and a resync has made up for that.
func (w *DeclaredWatch) Abandoned() bool { return w.Undeclared >= workerGrace }

// Presence is what one broker says of itself and of the workers that are connected to it.
type Presence struct {
	// Renewed is the store's time when the broker said so.
	Renewed queue.Time `json:"renewed"`
	// HasWorkers says that it has workers of any kind, with or without declarations.
	HasWorkers bool `json:"hasWorkers,omitempty"`
	// Revisions are those of its mappers. Each says whether a worker wants a resync when another revision has left.
	Revisions map[string]bool `json:"revisions,omitempty"`
	// Refusal says why it has not taken up some watch that a worker declares.
	Refusal string `json:"refusal,omitempty"`
	// Parts are by the name of the watch.
	Parts map[string]Part `json:"parts,omitempty"`
}

// Part is one broker's part in one watch.
type Part struct {
	// Declarers is how many of its workers declare the watch.
	Declarers int `json:"declarers,omitempty"`
	// Mapper is the worker that would map the watch if this broker held the claim. It is empty if there is
	// none, or if the broker has not listed the objects.
	Mapper string `json:"mapper,omitempty"`
	// Working says that it is mapping, or has been since its last report.
	Working bool `json:"working,omitempty"`
	// Waiting says that it has work for the holder of the claim, and has seen none done for a while.
	Waiting bool `json:"waiting,omitempty"`
	// WantsMapper says that it has changes that no other broker will map, and no declarer.
	WantsMapper bool `json:"wantsMapper,omitempty"`
	// SetAside is how many changes it holds that a handler failed on, and Error the latest failure.
	SetAside int    `json:"setAside,omitempty"`
	Error    string `json:"error,omitempty"`
}

// Report is what a broker brings to an update.
type Report struct {
	Broker string
	// Presence needs no Renewed.
	Presence
	// Declared are its workers' watches, and those that it follows for other brokers' workers.
	Declared []Declaration
	// Arrived names the workers that have connected since its last report.
	Arrived []string
}

// Parse reads a roster from the store. One that cannot be read counts as lost, and resync is then set, because
// it may have listed revisions whose departure still needs a resync.
func Parse(data []byte) (r Roster, resync bool) {
	if len(data) > 0 && json.Unmarshal(data, &r) != nil {
		r, resync = Roster{}, true
	}
	maps.DeleteFunc(r.Watches, func(_ string, w *DeclaredWatch) bool { return w == nil })
	return r, resync
}

// Encode returns the roster as the store keeps it.
func (r *Roster) Encode() []byte {
	data, _ := json.Marshal(r) // It is plain data.
	return data
}

// Update takes in a broker's report. It says whether the result is worth storing, and why
// a resync has to start in the same step, if it does.
func (r *Roster) Update(now queue.Time, report Report) (changed bool, resync string) {
	old, known := r.Brokers[report.Broker]
	report.Renewed = old.Renewed
	changed = !known || !reflect.DeepEqual(old, report.Presence) || now < old.Renewed || now.Sub(old.Renewed) >= renewAfter

	if r.Brokers == nil {
		r.Brokers = map[string]Presence{}
	}
	// The store's clock can step either way.
	maps.DeleteFunc(r.Brokers, func(_ string, p Presence) bool { return now.Sub(p.Renewed).Abs() >= presenceTTL })
	report.Renewed = now
	r.Brokers[report.Broker] = report.Presence

	step := min(max(now.Sub(r.Updated), 0), longestStep)
	r.Updated = now
	changed = r.declare(report.Declared) || changed
	changed = r.settleClaims(&report) || changed
	if left := r.ageRevisions(step); left != "" {
		resync = "the last worker of revision " + left + " has left"
	}
	watches := len(r.Watches)
	if abandoned := r.ageWatches(step); abandoned != "" {
		resync = "no worker declares " + abandoned + " any more"
	}
	return changed || resync != "" || len(r.Watches) != watches, resync
}

func (r *Roster) declare(declared []Declaration) (changed bool) {
	for _, d := range declared {
		if name := d.Name(); r.Watches[name] == nil && len(r.Watches) < MaxWatches {
			if r.Watches == nil {
				r.Watches = map[string]*DeclaredWatch{}
			}
			r.Watches[name], changed = &DeclaredWatch{Declaration: d}, true
		}
	}
	return changed
}

func (r *Roster) settleClaims(report *Report) (changed bool) {
	for name, w := range r.Watches {
		claim := w.Claim
		own, holder := report.Parts[name], r.Brokers[claim].Parts[name]
		// Take over the claim in two cases. If the holder's mapper has just connected to this broker, the
		// holder may be dead. If the holder is idle while changes wait here, it cannot see them, as when its
		// watch has gone silent.
		overtaken := own.Mapper != "" && (slices.Contains(report.Arrived, holder.Mapper) || own.Waiting && !holder.Working)
		if holder.Mapper == "" || overtaken {
			claim = ""
		}
		if claim == "" && own.Mapper != "" {
			claim = report.Broker
		}
		changed, w.Claim = changed || claim != w.Claim, claim
	}
	return changed
}

// ageRevisions returns a revision whose end calls for a resync, if there is one.
func (r *Roster) ageRevisions(step time.Duration) (left string) {
	present, wanted := map[string]time.Duration{}, false
	for _, p := range r.Brokers {
		for revision, wants := range p.Revisions {
			present[revision], wanted = 0, wanted || wants
		}
	}
	if len(present) == 0 {
		return ""
	}
	for _, revision := range slices.Sorted(maps.Keys(r.Revisions)) {
		if _, ok := present[revision]; ok {
			continue
		}
		if absent := r.Revisions[revision] + step; absent < workerGrace {
			present[revision] = absent
		} else if wanted {
			left = revision
		}
	}
	r.Revisions = present
	return left
}

// ageWatches returns a watch that has just been abandoned, if there is one.
func (r *Roster) ageWatches(step time.Duration) (abandoned string) {
	hasWorkers := slices.ContainsFunc(slices.Collect(maps.Values(r.Brokers)), func(p Presence) bool { return p.HasWorkers })
	for _, name := range slices.Sorted(maps.Keys(r.Watches)) {
		switch w := r.Watches[name]; {
		case r.Sum(name).Declarers > 0:
			w.Undeclared = 0
		case hasWorkers:
			was := w.Abandoned()
			if w.Undeclared += step; w.Abandoned() && !was {
				abandoned = name
			}
			if w.Undeclared >= dropAfter {
				delete(r.Watches, name)
			}
		}
	}
	return abandoned
}

// Refusal returns why some broker has not taken up a watch, or "".
func (r *Roster) Refusal() (refusal string) {
	for _, p := range r.Brokers {
		refusal = max(refusal, p.Refusal)
	}
	return refusal
}

// Sum adds up all brokers' parts in a watch. Its Mapper and Working are those of the claim's holder.
func (r *Roster) Sum(watch string) (sum Part) {
	if w := r.Watches[watch]; w != nil {
		holder := r.Brokers[w.Claim].Parts[watch]
		sum.Mapper, sum.Working = holder.Mapper, holder.Working
	}
	for _, p := range r.Brokers {
		part := p.Parts[watch]
		sum.Declarers += part.Declarers
		sum.SetAside += part.SetAside
		sum.WantsMapper = sum.WantsMapper || part.WantsMapper
		sum.Error = max(sum.Error, part.Error)
	}
	return sum
}
