package simulation

import (
	"fmt"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/cluster"
	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/rule"
)

// The kinds. Each object has a label and an annotation that name another, and a Secret is
// controlled by the Widget, and a Widget by the Site, of that name.
const (
	sites = iota
	secrets
	widgets
	kindCount

	objectsPerKind = 3
	maxBrokers     = 3
	// batchSize is so small that a change with three keys needs a pass.
	batchSize = 2
)

var (
	kindNames   = [kindCount]string{"Site", "Secret", "Widget"}
	objectNames = [objectsPerKind]string{"a", "b", "c"}
)

func brokerName(i int) string { return string(rune('A' + i)) }

func resourceOf(kind int) cluster.Resource {
	gvk := schema.GroupVersionKind{Version: "v1", Kind: kindNames[kind]}
	return cluster.Resource{GVK: gvk, Plural: [...]string{"sites", "secrets", "widgets"}[kind], Namespaced: true}
}

// scenario is a queue's rules, and the referee's own account of what they mean.
type scenario struct {
	spec  string
	rules *rule.Rules
	// kinds is how many of the kinds are written to.
	kinds  int
	hasFor bool
	// keys returns the keys that a state of a Secret or a Widget maps to in a cluster, by their
	// positions in objectNames. direct says that they follow from the object alone.
	keys   func(c *contents, kind int, o *object) []int
	direct bool
	// declared says that workers map the changes, by keys. Their reconciler reads a Site, and then
	// follows its reference through the kinds in hops.
	declared bool
	hops     []int
}

var scenarios = sync.OnceValue(func() []*scenario {
	const (
		forSites = "for: {apiVersion: v1, kind: Site}, "
		shared   = "shareObjects: true"
		secret   = "{apiVersion: v1, kind: Secret, "
		widget   = "{apiVersion: v1, kind: Widget, "
		byLabel  = `map: {keys: "'n/' + object.metadata.labels.target"}}`
	)
	target := func(_ *contents, _ int, o *object) []int { return []int{o.target} }
	sitesThat := func(match func(site, o *object) bool) func(*contents, int, *object) []int {
		return func(c *contents, _ int, o *object) (keys []int) {
			for i, site := range c[sites] {
				if site != nil && match(site, o) {
					keys = append(keys, i)
				}
			}
			return keys
		}
	}
	referrers := sitesThat(func(site, o *object) bool { return site.target == o.name })
	all := []*scenario{
		{spec: "for: {apiVersion: v1, kind: Site}", kinds: 1},
		{spec: forSites + "watches: [" + secret + "map: {label: target}}, " + widget + "optional: true, map: {label: target}}]", kinds: 3, keys: target, direct: true},
		{spec: "watches: [" + secret + byLabel + ", " + widget + "optional: true, " + byLabel + "]", kinds: 3, keys: target, direct: true},
		{
			spec: forSites + "watches: [" + secret + "map: {referencedBy: {path: metadata.annotations.target}}}]", kinds: 2,
			keys: referrers,
		},
		{spec: forSites + "watches: [" + secret + "map: {all: Namespace}}]", kinds: 2, keys: sitesThat(func(_, _ *object) bool { return true })},
		{
			spec: forSites + "watches: [" + secret + "map: {owner: {}, via: [{apiVersion: v1, kind: Widget}]}}]", kinds: 3,
			keys: func(c *contents, kind int, o *object) []int {
				// A Widget is only a link, so it owes no run of its own.
				if owner := c[widgets][o.target]; kind == secrets && owner != nil {
					return []int{owner.target}
				}
				return nil
			},
		},
		{
			spec: forSites + "watches: [" + secret + "map: {label: target, existingOnly: true}}]", kinds: 2,
			keys: sitesThat(func(site, o *object) bool { return site.name == o.target }),
		},
		{spec: shared, declared: true, kinds: 1},
		{spec: shared, declared: true, kinds: 2, keys: target, direct: true},
		{spec: shared, declared: true, kinds: 2, keys: sitesThat(func(_, _ *object) bool { return true })},
		{spec: shared, declared: true, kinds: 2, keys: referrers, hops: []int{secrets}},
		{
			spec: shared, declared: true, kinds: 3, hops: []int{widgets, secrets},
			keys: func(c *contents, kind int, o *object) (keys []int) {
				if kind == widgets {
					return referrers(c, kind, o)
				}
				for _, w := range c[widgets] {
					if w != nil && w.target == o.name {
						keys = append(keys, referrers(c, kind, w)...)
					}
				}
				return keys
			},
		},
	}
	for _, s := range all {
		parsed := must(manifest.Parse("q.yaml", []byte("{apiVersion: reconq.dev/v1, kind: ReconcileQueue, metadata: {name: q}, spec: {"+s.spec+"}}")))
		s.rules, s.hasFor = must(rule.Compile(parsed[0].Spec)), strings.HasPrefix(s.spec, "for")
	}
	return all
})

// templates has an object for each kind, name and target, since decoding one costs more than
// the rest of a step.
var templates = sync.OnceValue(func() (all [kindCount][objectsPerKind][objectsPerKind]*cache.Object) {
	for kind := range all {
		for name := range all[kind] {
			for target := range all[kind][name] {
				all[kind][name][target] = must(cache.NewObject(fmt.Appendf(nil,
					`{"apiVersion":"v1","kind":%q,"metadata":{"namespace":"n","name":%q,"labels":{"target":%[3]q},"annotations":{"target":%[3]q}%s}}`,
					kindNames[kind], objectNames[name], objectNames[target], ownerOf(kind, target))))
			}
		}
	}
	return all
})

func ownerOf(kind, target int) string {
	if kind == sites {
		return ""
	}
	owner := map[int]int{secrets: widgets, widgets: sites}[kind]
	return fmt.Sprintf(`,"ownerReferences":[{"apiVersion":"v1","kind":%q,"name":%q,"controller":true}]`, kindNames[owner], objectNames[target])
}

// must is for what only a mistake in this package can make fail.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
