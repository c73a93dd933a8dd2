package cache

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
)

func TestRewind(t *testing.T) {
	t.Parallel()
	s := shared.space(t, uniqueName())
	beforeCache := s.create("a")
	s.create("b")
	r := subscribe(t, open(t, shared.Config, Options{}), s.scope, SubscribeOptions{})
	r.expectList("a b")
	inLog := s.edit("a")
	s.delete("b")
	r.expect("~a -b")

	for _, tc := range []struct{ from, objects, changes string }{{inLog, "a b", "-b"}, {beforeCache, "a", "+b ~a -b"}} {
		r.Rewind(tc.from)
		if u := r.expectList(tc.objects); u.Version != tc.from || len(u.Changes) > 0 {
			t.Errorf("from %s got a list at %s with changes %q", tc.from, u.Version, describe(u.Changes))
		}
		r.expect(tc.changes)
	}

	s.create("brief")
	s.delete("brief")
	s.create("c")
	r.until("the cache has c", func() bool { return r.Get(s.scope.Namespace, "c") != nil })
	r.Rewind("")
	if got := describe(r.expectList("a c").Changes); got != "-brief +c" {
		t.Errorf("got the difference %q", got)
	}
}

func TestARewindThatTheServerWillNotServeGivesTheDifference(t *testing.T) {
	for _, code := range []int{http.StatusGone, http.StatusBadRequest, http.StatusForbidden} {
		withFakeAPI(t, func(t *testing.T, api *fakeAPI) {
			checkpoint := api.write("+a")
			api.write("+b")
			api.answer = func(r *http.Request) *http.Response {
				if r.URL.Query().Has("resourceVersionMatch") {
					return refuse(code)
				}
				return nil
			}
			r := subscribe(t, open(t, api.config, Options{}), things, SubscribeOptions{})
			r.expectList("a b")
			r.Rewind(checkpoint)
			api.write("-a")
			if got := describe(r.expectList("b").Changes); got != "-a" {
				t.Errorf("after a %d got the difference %q", code, got)
			}
		})
	}
}

func TestAFirstListReportsTheDeletesSinceTheSubscriptionBegan(t *testing.T) {
	withFakeAPI(t, func(t *testing.T, api *fakeAPI) {
		api.write("+a +b +c +d +e")
		set := open(t, api.config, Options{LogChanges: 4})
		first := subscribe(t, set, things, SubscribeOptions{})
		other := subscribe(t, set, things, SubscribeOptions{})
		other.expectList("a b c d e")
		api.write("-a")
		other.expect("-a")
		second := subscribe(t, set, things, SubscribeOptions{})

		// The log drops b's delete and keeps c's, and only a new list shows that d has gone.
		for _, change := range strings.Fields("-b ~e ~e ~e -c ~e") {
			api.write(change)
			other.expect(change)
		}
		api.change(func() {
			api.hangUps++
			api.writeLocked("-d ~e")
			api.compacted = api.version
		})
		other.expectList("e")

		for want, r := range map[string]*reader{"-a -b -c -d": first, "-b -c -d": second} {
			if got := describe(r.expectList("e").Changes); got != want {
				t.Errorf("got the deletes %q, want %q", got, want)
			}
		}
	})
}

func TestANewSubscriberReadsWhatItsCacheSawOnTheWayToTheCheckpoint(t *testing.T) {
	withFakeAPI(t, func(t *testing.T, api *fakeAPI) {
		joined, _ := strconv.Atoi(api.write("+a +b"))
		set := open(t, api.config, Options{})
		other := subscribe(t, set, things, SubscribeOptions{})
		other.expectList("a b")
		r := subscribe(t, set, things, SubscribeOptions{From: strconv.Itoa(joined + 2)})
		api.write("-a ~b")
		other.expect("-a ~b")
		r.expectList("a b")
		r.expect("-a ~b")
	})
}

func TestAListAtACheckpointReportsTheDeletesThatTheLogHasLost(t *testing.T) {
	overflow := func(api *fakeAPI, other *reader) {
		for range 6 {
			api.write("~b")
			other.expect("~b")
		}
	}
	relist := func(api *fakeAPI, other *reader) {
		api.change(func() {
			api.hangUps++
			api.writeLocked("~b ~b")
			api.compacted = api.version
		})
		other.expectList("b")
	}
	for name, tc := range map[string]struct {
		lose func(*fakeAPI, *reader)
		// checkpoint is how many writes after the subscription's start the checkpoint is.
		checkpoint int
	}{
		"the log overflows and still reaches the checkpoint": {overflow, 7},
		"the log overflows past the checkpoint":              {overflow, 2},
		"the cache lists again":                              {relist, 3},
	} {
		t.Run(name, func(t *testing.T) {
			withFakeAPI(t, func(t *testing.T, api *fakeAPI) {
				joined, _ := strconv.Atoi(api.write("+a +b"))
				set := open(t, api.config, Options{LogChanges: 4})
				other := subscribe(t, set, things, SubscribeOptions{})
				other.expectList("a b")
				r := subscribe(t, set, things, SubscribeOptions{From: strconv.Itoa(joined + tc.checkpoint)})
				api.write("-a")
				other.expect("-a")
				tc.lose(api, other)
				if got := describe(r.expectList("b").Changes); got != "-a" {
					t.Errorf("got the deletes %q, want that of a", got)
				}
			})
		})
	}
}

func TestASubscriberThatJoinsDuringARestoreIsToldOfLaterDeletes(t *testing.T) {
	p := &pool{restores: 1}
	p.caches = []*cache{{pool: p, history: newChangeLog(nil, position{version: "900"}, 0)}}
	p.set = &Set{opts: Options{LogChanges: 4, LogBytes: 1 << 20}}
	s := &Subscription{pool: p, restores: 1}
	p.join(s)
	gone := mustObject(t, []byte(`{"metadata":{"name":"a","resourceVersion":"501"}}`))
	s.keepDeletes(newChangeLog(nil, position{version: "500"}, 1), []logEntry{{at: position{version: "501"}, prev: gone, object: gone, deleted: true}})
	if got := s.missed.objects(); len(got) != 1 {
		t.Errorf("kept the deletes %v, want that of a", got)
	}
}

func TestACacheRunsOnPastItsOnlySubscriber(t *testing.T) {
	for name, tc := range map[string]struct {
		compact    bool
		difference string
	}{
		"the server has the history": {},
		// Four deletes fit, so those of b4 and b5 are past the bound.
		"the history is gone": {true, "-b1 -b2 -b3 -gone ~kept +new"},
	} {
		t.Run(name, func(t *testing.T) {
			withFakeAPI(t, func(t *testing.T, api *fakeAPI) {
				api.write("+gone +kept")
				r := subscribe(t, open(t, api.config, Options{LogChanges: 4}), things, SubscribeOptions{})
				r.expectList("gone kept")
				const changes = "-gone +b1 -b1 +b2 -b2 +b3 -b3 +b4 -b4 +b5 -b5 ~kept ~kept ~kept +new"
				newest := api.write(changes)
				if objects, version := r.List(); len(objects) != 2 || version != newest {
					t.Fatalf("the cache has %d objects at %s, want 2 at %s", len(objects), version, newest)
				}
				if !tc.compact {
					r.expect(changes)
				} else if api.compact(); describe(r.expectList("kept new").Changes) != tc.difference {
					t.Errorf("the difference is not %q", tc.difference)
				}
				r.expectNothing()
				if watches, lists := api.traffic.openWatches(), api.traffic.pages(); watches != 1 || lists != 1 {
					t.Errorf("%d watches are open after %d lists, want one of each", watches, lists)
				}
			})
		})
	}
}

// A queue gives up a kind that is not served as soon as Next has nothing for it.
func TestASubscriberThatIsBehindGetsTheDeletesOfARemovedKindAtOnce(t *testing.T) {
	for _, rewind := range []bool{false, true} {
		withFakeAPI(t, func(t *testing.T, api *fakeAPI) {
			checkpoint := api.write("+a +b +c")
			r := subscribe(t, open(t, api.config, Options{LogChanges: 2}), things, SubscribeOptions{})
			r.expectList("a b c")
			api.write("-a -b -c")
			api.change(func() {
				api.answer = func(*http.Request) *http.Response { return refuse(http.StatusNotFound) }
				api.hangUps++
			})
			r.awaitStatus(Refused, ReasonNotServed)
			if rewind {
				r.Rewind(checkpoint)
			}
			if u, _ := r.Next(r.limit); describe(u.Changes) != "-a -b -c" {
				t.Errorf("with rewind=%v got the changes %q", rewind, describe(u.Changes))
			}
		})
	}
}

// Readers check each update against their own state. Whatever happens to them, they
// must also end at the server's state, and have had each delete.
func TestNoDeleteIsLostAmongStallsRewindsAndCompactions(t *testing.T) {
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			withFakeAPI(t, func(t *testing.T, api *fakeAPI) { testRandomSchedule(t, api, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

func testRandomSchedule(t *testing.T, api *fakeAPI, random *rand.Rand) {
	const maxDeletes = 8
	set := open(t, api.config, Options{LogChanges: maxDeletes})
	var (
		readers        []*reader
		alive, deleted []string
		seen           = map[*reader][]string{}
	)
	for i := range 3 {
		readers = append(readers, subscribe(t, set, things, SubscribeOptions{Full: i == 2}))
		readers[i].expectList("")
		readers[i].limit = 1 + i
	}
	read := func(r *reader) bool {
		for range 2 { // The first call may only start a replay.
			synctest.Wait()
			if u, ok := r.Next(r.limit); ok {
				r.check(u)
				seen[r] = append(seen[r], strings.Fields(describe(u.Changes))...)
				return true
			}
		}
		return false
	}
	version := 1
	for step := range 80 {
		r := readers[random.IntN(len(readers))]
		switch action := random.IntN(16); {
		case action < 4 || len(alive) < 2:
			alive = append(alive, fmt.Sprint("o", step))
			api.write("+" + alive[len(alive)-1])
			version++
		case action < 8:
			api.write("~" + alive[random.IntN(len(alive))])
			version++
		case action < 10 && len(deleted) < maxDeletes:
			version++
			api.write(fmt.Sprintf("-%s@%d -%s@%[2]d", alive[0], version, alive[1]))
			deleted, alive = append(deleted, alive[:2]...), alive[2:]
		case action == 10:
			api.compact()
		case action == 11:
			for read(r) {
			}
			r.Rewind(strconv.Itoa(random.IntN(version)))
		default:
			read(r)
		}
	}
	for i, r := range readers {
		for read(r) {
		}
		if len(r.state) != len(alive) || r.version != strconv.Itoa(version) {
			t.Errorf("reader %d has %d objects at %s, want %d at %d", i, len(r.state), r.version, len(alive), version)
		}
		for _, name := range deleted {
			if !slices.Contains(seen[r], "-"+name) {
				t.Errorf("reader %d never had the delete of %s", i, name)
			}
		}
	}
}
