package rule

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/queue"
)

// model is a for object as a scan sees it.
type model struct {
	references []map[string]string
	selector   *metav1.LabelSelector
}

// matches applies the rules to one pair of objects, without any index.
func (m model) matches(home, namespace, name, kind string, set labels.Set, emptyMatchesAll bool) bool {
	reaches := func(from string) bool { return from == "" || namespace == "" || from == namespace }
	if len(m.references) > 0 {
		return slices.ContainsFunc(m.references, func(r map[string]string) bool {
			from := r["namespace"]
			if from == "" {
				from = home
			}
			return r["name"] == name && reaches(from) && (r["kind"] == "" || r["kind"] == kind)
		})
	}
	if m.selector == nil || len(m.selector.MatchLabels)+len(m.selector.MatchExpressions) == 0 {
		return reaches(home) && emptyMatchesAll
	}
	s, err := metav1.LabelSelectorAsSelector(m.selector)
	return reaches(home) && err == nil && s.Matches(set)
}

// dice draws from few values, so that objects often meet.
type dice struct{ *rand.Rand }

func (d dice) pick(values ...string) string { return values[d.IntN(len(values))] }

func (d dice) labels() map[string]string {
	set := map[string]string{}
	for range d.IntN(4) {
		set[d.pick("a", "b", "c")] = d.pick("", "1", "2")
	}
	return set
}

func (d dice) model() (m model) {
	for range d.IntN(5) - 2 {
		m.references = append(m.references, map[string]string{
			"name": d.pick("p", "pp"), "namespace": d.pick("", "", "n", "nn"), "kind": d.pick("", "Pod", "Node"),
		})
	}
	if d.IntN(8) == 0 {
		return m
	}
	m.selector = &metav1.LabelSelector{MatchLabels: d.labels()}
	for range d.IntN(3) {
		r := metav1.LabelSelectorRequirement{Key: d.pick("a", "b", "c"), Operator: metav1.LabelSelectorOperator(d.pick("Exists", "DoesNotExist", "In"))}
		if d.IntN(2) == 0 {
			r.Operator, r.Values = metav1.LabelSelectorOperator(d.pick("In", "NotIn")), []string{d.pick("1", "2"), d.pick("", "1")}
		}
		m.selector.MatchExpressions = append(m.selector.MatchExpressions, r)
	}
	return m
}

func TestIndexesAgreeWithAScan(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			d := dice{rand.New(rand.NewPCG(seed, 0))}
			primary, homes, empty := site, []string{"n/", "nn/"}, []string{"None", "All"}[seed%2]
			if seed%3 == 0 {
				primary, homes = globalSite, []string{""}
			}
			mapping := ", map: {referencedBy: {path: 'ref[*]'}, selectedBy: {path: sel, emptyMatches: " + empty + "}}}"
			m, in := newMapper(t, "for: {"+primary+"}, watches: [{"+pod+mapping+", {"+node+mapping+"]")
			world := map[string]model{}
			put := func(home string) *cache.Object {
				key, o := home+strconv.Itoa(d.IntN(12)), d.model()
				world[key] = o
				return build(t, key, map[string]any{"ref": o.references, "sel": o.selector})
			}

			for range 200 {
				var err error
				switch home := d.pick(homes...); d.IntN(25) {
				case 0:
					maps.DeleteFunc(world, func(key string, _ model) bool { return queue.Namespace(key) == queue.Namespace(home) })
					err = m.Replace(in[0].Input, queue.Namespace(home), []*cache.Object{put(home), put(home)})
				case 1, 2, 3, 4:
					o := put(home)
					delete(world, o.Key())
					err = in[0].apply(cache.Change{Old: o})
				default:
					err = in[0].apply(cache.Change{New: put(home)})
				}
				if err != nil {
					t.Fatal(err)
				}

				watched, prefix, set := in[1], d.pick("n/", "nn/", ""), d.labels()
				if prefix == "" {
					watched = in[2]
				}
				o := build(t, prefix+d.pick("p", "pp"), map[string]any{"metadata": map[string]any{"labels": set}})
				keys := slices.Sorted(maps.Keys(world))
				equal(t, "keys", m.KeysAfter("", 99), keys)
				equal(t, "matches", describe(watched.mapOne(cache.Change{New: o})), slices.DeleteFunc(keys, func(key string) bool {
					return !world[key].matches(queue.Namespace(key), o.Namespace, o.Name, watched.GVK.Kind, set, empty == "All")
				}))
			}

			if err := m.Replace(in[0].Input, "", nil); err != nil {
				t.Fatal(err)
			}
			x := in[1].links()
			equal(t, "left behind", len(x.byKey)+x.references.tree.Len()+x.selectors.tree.Len()+len(x.selectors.postingCounts), 0)
		})
	}
}

// populate indexes n objects, each made by shape from its number.
func populate(t testing.TB, n int, mapping string, shape func(i string) (key string, body map[string]any)) mappedInput {
	_, in := newMapper(t, "for: {"+site+"}, watches: [{"+pod+", map: {"+mapping+"}}]")
	for i := range n {
		key, body := shape(strconv.Itoa(i))
		if err := in[0].apply(cache.Change{New: build(t, key, body)}); err != nil {
			t.Fatal(err)
		}
	}
	return in[1]
}

// sharingLabels has a label in common with all others, on both sides of its own in any order.
func sharingLabels(i string) (string, map[string]any) {
	return "n/" + i, map[string]any{"sel": map[string]string{"app": "shop", "instance": i, "tier": "web"}}
}

func TestLookupsSkipUnrelatedSelectors(t *testing.T) {
	expressions := func(e ...map[string]any) map[string]any {
		return map[string]any{"sel": map[string]any{"matchExpressions": e}}
	}
	for _, tc := range []struct {
		name, namespace string
		shape           func(string) (string, map[string]any)
	}{
		{"common labels", "n", sharingLabels},
		{"common labels, from a cluster-scoped object", "", func(i string) (string, map[string]any) {
			_, body := sharingLabels(i)
			return "n" + i + "/a", body
		}},
		{"one selector in every namespace", "n7", func(i string) (string, map[string]any) {
			_, body := sharingLabels("7")
			return "n" + i + "/a", body
		}},
		{"expressions", "n", func(i string) (string, map[string]any) {
			return "n/" + i, expressions(map[string]any{"key": "app", "operator": "Exists"}, map[string]any{"key": "instance", "operator": "In", "values": []string{i, "x" + i}})
		}},
		{"no required label", "n7", func(i string) (string, map[string]any) {
			return "n" + i + "/a", expressions(map[string]any{"key": "x", "operator": "DoesNotExist"})
		}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			x := populate(t, 500, "selectedBy: {path: sel}", tc.shape).links().selectors
			set := labels.Set{"app": "shop", "instance": "7", "tier": "web"}
			var examined, matched int
			x.candidates(tc.namespace, set, func(posting) { examined++ })
			x.match(tc.namespace, set, func(string) { matched++ })
			if matched != 1 || examined > len(set) {
				t.Errorf("matched %d and examined %d of 500 selectors, want 1 and at most one per label", matched, examined)
			}
		})
	}
}

func TestLookupsSkipUnrelatedReferences(t *testing.T) {
	x := populate(t, 500, "referencedBy: {path: ref}", func(i string) (string, map[string]any) {
		return "n" + i + "/a", map[string]any{"ref": []string{"common", "n7/own" + i}}
	}).links().references
	for _, id := range []identity{{namespace: "n7", name: "common"}, {namespace: "n7", name: "own3"}, {name: "own3"}} {
		examined := 0
		x.candidates(id, func(referrer) { examined++ })
		equal(t, fmt.Sprint("examined for ", id), examined, 1)
	}
}

func BenchmarkSelectedBy(b *testing.B) {
	for _, n := range []int{1_000, 10_000} {
		in := populate(b, n, "selectedBy: {path: sel}", sharingLabels)
		c := changeOf(b, "", "n/p metadata: {labels: {app: shop, instance: '700', tier: web}}")
		b.Run(fmt.Sprint("selectors=", n), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if got := in.mapOne(c); len(got.Events) != 1 {
					b.Fatalf("mapped to %v", describe(got))
				}
			}
		})
	}
}
