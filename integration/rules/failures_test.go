package rules

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/testenv"
)

func TestAFailingWhenEnqueuesAtOnce(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	widgets := r.Objects(rig.Widget)
	s := start(t, r, "for: "+widgets.Source(`{when: "object.spec.size > 9", delay: 1h, priority: 50}`, "{events: [Create], priority: 7}"))
	s.markWith(widgets, "spec: {size: 1}")

	create(t, widgets, "a", "spec: {size: 1}")
	key := widgets.Key("a")
	rig.Equal(t, "priority from the second trigger", s.expect("a sound create", key)[0].Priority, 7)
	widgets.Touch("a")
	s.expect("an update that matches no trigger")

	widgets.Patch("a", `{"spec": {"size": null}}`)
	rig.Equal(t, "priority after a failure", s.expect("losing the field", key)[0].Priority, 0)
	rig.Mentions(t, "the last error", s.waitErrors("for", 1).GetLastError(), key, "triggers[0].when", "size")
	widgets.Patch("a", `{"spec": {"size": "large"}}`)
	s.expect("a value of the wrong type", key)
	rig.Equal(t, "events dropped", s.waitErrors("for", 2).GetDropped(), 1)
}

func TestAFailingKeysExpressionResyncsOnceAfterAPause(t *testing.T) {
	const spacing = time.Minute
	// The pause starts here, so that it passes while the other tests run.
	r, began := rig.New(t), time.Now()
	widgets, configs := r.Objects(rig.Widget), r.Objects(rig.ConfigMap)
	keys := widgets.CreateMany("w", 3)
	s := start(t, r, "for: "+widgets.Source(), watches(source(rig.ConfigMap, r),
		`map: {keys: "object.metadata.namespace + '/' + object.data.widget"}, triggers: [{`+notMarker+`}]`))
	s.markWith(configs)

	configs.CreateMany("broken", 5)
	create(t, configs, "sound", "data: {widget: w-0}")
	rig.Mentions(t, "the last error", s.waitErrors("configmap", 5).GetLastError(), configs.Key("broken-"), "map.keys", "data")
	s.WaitEnd(keys[0], 2)
	t.Parallel()

	ctx, cancel := context.WithTimeout(t.Context(), spacing+rig.Patience)
	defer cancel()
	rig.Must(t, testenv.Eventually(ctx, func(context.Context) error {
		if len(s.Runs().Of(keys[2])) < 2 {
			return errors.New("the queue has not been resynced")
		}
		return nil
	}))
	for _, run := range s.expect("five failures and one sound event", append(keys, keys[0])...)[1:] {
		rig.Equal(t, "cause", run.Cause.Event, "Resync")
		if after := run.Start.Sub(began); after < spacing {
			t.Errorf("%s was resynced %v after the first resync, want at least %v", run.Key, after, spacing)
		}
	}
}

func TestAnExpressionPastTheCostLimitDoesNotHangTheQueue(t *testing.T) {
	t.Parallel()
	// With 1,000 items this takes a billion steps.
	const cubic = "[object.?data.items.orValue('').split('')].all(l, l.all(a, l.all(b, l.all(c, a == c))))"
	for field, test := range map[string]struct {
		rule string
		runs []string
	}{
		"triggers[0].when": {`map: {keys: object.metadata.name}, triggers: [{when: "!` + cubic + `"}]`, []string{"huge"}},
		"map.keys":         {`map: {keys: "` + cubic + ` ? [] : ['never']"}`, nil},
	} {
		t.Run(field, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			configs := r.Objects(rig.ConfigMap)
			s := start(t, r, watches(source(rig.ConfigMap, r), test.rule))
			s.markWith(configs)

			create(t, configs, "small", "data: {items: xxx}")
			s.expect("an object within the limit")
			create(t, configs, "huge", "data: {items: "+strings.Repeat("x", 1000)+"}")
			s.expect("an object past the limit", test.runs...)
			rig.Mentions(t, "the last error", s.waitErrors("configmap", 1).GetLastError(), configs.Key("huge"), field, "cost limit")
		})
	}
}

func TestEachListedObjectWithABadReferenceCounts(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	widgets, maps := r.Objects(rig.Widget), r.Objects(rig.ConfigMap)
	for name, uses := range map[string]string{"a": "hay, not a name", "b": "hay straw", "c": "straw, hay"} {
		create(t, widgets, name, "spec: {uses: '"+uses+"'}")
	}
	s := start(t, r, "for: "+widgets.Source(), watches(source(rig.ConfigMap, r), "map: {referencedBy: {path: spec.uses}}"))
	s.markWith(maps)
	rig.Mentions(t, "the error", s.waitErrors("for", 2).GetLastError(), "cannot be an object's name")
	maps.Create("hay")
	s.expect("a ConfigMap that two lists name", widgets.Key("a"), widgets.Key("c"))
}
