package storetest

import (
	"cmp"
	"errors"
	"maps"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/store"
)

const queueName = "websites"

var commands = map[string]func(*runner) (phrase, error){
	"at": (*runner).at, "jump": (*runner).jump,

	"add": (*runner).add, "arrive": (*runner).arrive, "take": (*runner).take, "next": (*runner).next, "renew": (*runner).renew,
	"ack": settle(queue.Ack), "nack": settle(queue.Nack), "terminal": settle(queue.Terminal), "release": settle(queue.Release),

	"retry": operate(store.Queue.Retry), "drop": operate(store.Queue.Drop), "purge": (*runner).purge,
	"cancel": operate(store.Queue.Cancel), "interrupts": (*runner).interrupts, "maintain": (*runner).maintain,
	"regroup": (*runner).regroup, "hold": (*runner).hold, "group": (*runner).group, "groups": (*runner).groups,
	"pause": setPaused(true), "resume": setPaused(false),
	"get": (*runner).get, "list": (*runner).list, "stats": (*runner).stats,

	"remember": (*runner).remember, "history": (*runner).history, "busiest": (*runner).busiest,

	"policy": (*runner).policy, "configure": (*runner).configure, "spec": (*runner).inForce, "handle": (*runner).handle,
	"report": (*runner).report, "leave": (*runner).leave, "reports": (*runner).reports,
	"old-broker": (*runner).oldBroker, "serve": (*runner).serve, "roster": (*runner).roster,
	"remove": (*runner).remove, "names": (*runner).names,

	"apply": (*runner).apply, "positions": (*runner).positions, "forget": (*runner).forget,
	"resync": (*runner).startResync, "chunk": (*runner).chunk,
}

// refusals are the errors that a script can expect, and its words for them.
var refusals = map[string]error{
	"full": queue.ErrFull, "no-queue": queue.ErrNoQueue, "spec-changed": queue.ErrSpecChanged,
	"other-cluster": queue.ErrOtherCluster, "no-groups": queue.ErrNoGroups,
}

// runner is the state of one case.
type runner struct {
	t     *testing.T
	store Subject
	q     store.Queue
	now   time.Duration
	step  scriptLine

	// spec is the one that was last in force, and specs has all that were, by manifest.
	spec  queue.Spec
	specs map[string]queue.Spec
	// tokens has every token that each key was leased with, and token the latest of all.
	tokens map[string][]uint64
	token  uint64
	cursor queue.Cursor
	// interruptMark is the last that the command interrupts has seen.
	interruptMark int64
	// resyncs has the IDs that the store has shown, in order.
	resyncs []int64
}

func newRunner(t *testing.T, store Subject) *runner {
	r := &runner{t: t, store: store, q: store.Queue(queueName), specs: map[string]queue.Spec{}, tokens: map[string][]uint64{}}
	r.spec.Policy = queue.DefaultPolicy()
	r.setTime(0)
	r.do("policy manifest=v1 initialDelay=1s jitterPercent=0")
	return r
}

// do runs a line of script.
func (r *runner) do(line string) { r.run(parseStep(line, line)) }

func (r *runner) run(s scriptLine) {
	r.step = s
	r.step.args.fields = maps.Clone(s.args.fields)
	command, ok := commands[s.command]
	if !ok {
		r.fail("no such command")
	}
	got, err := command(r)
	for word, refusal := range refusals {
		if errors.Is(err, refusal) {
			got, err = say(word), nil
		}
	}
	switch {
	case err != nil:
		r.fail("%v", err)
	case len(r.step.args.fields) > 0:
		r.fail("the command does not take %v", r.step.args.fields)
	case !got.satisfies(s.want):
		r.fail("got %s %v", strings.Join(got.words, " "), got.fields)
	}
}

func (r *runner) fail(format string, args ...any) {
	r.t.Helper()
	r.t.Fatalf("\n%s\nat %v: "+format, append([]any{r.step.where, r.now}, args...)...)
}

// text takes a field from the arguments, so that run can tell which were not read.
func (r *runner) text(name string) string {
	defer delete(r.step.args.fields, name)
	return r.step.args.fields[name]
}

func (r *runner) duration(name string) time.Duration {
	return parse(r, time.ParseDuration, cmp.Or(r.text(name), "0"))
}

func (r *runner) number(name string) int { return parse(r, strconv.Atoi, cmp.Or(r.text(name), "0")) }

func (r *runner) flag(name string) bool {
	return parse(r, strconv.ParseBool, cmp.Or(r.text(name), "false"))
}

func (r *runner) has(name string) bool {
	_, ok := r.step.args.fields[name]
	return ok
}

func (r *runner) words() []string { return r.step.args.words }

// word returns the only word of the arguments.
func (r *runner) word() string {
	if len(r.words()) != 1 {
		r.fail("the command takes one word")
	}
	return r.words()[0]
}

func parse[T any](r *runner, parser func(string) (T, error), text string) T {
	value, err := parser(text)
	if err != nil {
		r.fail("%v", err)
	}
	return value
}

// choose reads a field that has one of a few values.
func choose[T any](r *runner, name string, values map[string]T) T {
	value, ok := values[r.text(name)]
	if !ok {
		r.fail("no such %s", name)
	}
	return value
}

// readVersions reads a field such as "pods@5,nodes@7".
func (r *runner) readVersions(name string) (versions []queue.ReadVersion) {
	for _, item := range parsePhrase(strings.ReplaceAll(r.text(name), ",", " ")).words {
		resource, version, _ := strings.Cut(item, "@")
		versions = append(versions, queue.ReadVersion{Resource: resource, Version: version})
	}
	return versions
}

func (r *runner) setTime(now time.Duration) {
	r.now = now
	r.store.SetTime(queueName, Epoch.Add(now))
}

// sinceEpoch is a store's time as scripts write it.
func sinceEpoch(t queue.Time) string {
	if t == 0 {
		return "never"
	}
	return t.Sub(queue.TimeOf(Epoch)).String()
}

// jump sets the clock, forward or back, and tells the store nothing.
func (r *runner) jump() (phrase, error) {
	r.setTime(parse(r, time.ParseDuration, r.word()))
	return say("ok"), nil
}

// at sets the clock, and lets the store expire leases and make due keys ready.
func (r *runner) at() (phrase, error) {
	r.setTime(parse(r, time.ParseDuration, r.word()))
	_, err := r.q.Exchange(r.t.Context(), queue.Exchange{})
	return say("ok"), err
}
