package rule

import (
	"fmt"
	"strings"
	"testing"
)

func TestMappings(t *testing.T) {
	const (
		owner      = "owner: {}"
		annotation = "annotation: k"
		referenced = "referencedBy: {path: ref}"
		selected   = "selectedBy: {path: sel}"
		everyOwner = "owner: {controllerOnly: false}"
		existing   = ", existingOnly: true"
		role       = "apiVersion: rbac.authorization.k8s.io/v1, kind: Role"
		namespace  = "apiVersion: v1, kind: Namespace"
		inN        = site + ", namespaces: ['n']"
		web        = "n/p metadata: {labels: {app: web, tier: front}}"
	)
	noted := func(value string) string { return " metadata: {annotations: {k: '" + value + "'}}" }
	requiring := func(key, expression string) string { return key + " sel: {matchExpressions: [{" + expression + "}]}" }
	three := []string{"n/a", "n/b", "nn/a"}
	empties := []string{"n/a", "n/b sel: {}", "n/c sel: {matchLabels: {}}", "n/d sel: {matchLabels: null}", "n/e sel: 1", "m/f"}

	for _, tc := range []struct {
		name, primary, watched, mapping string
		indexed                         []string
		before, after, want             string
	}{
		{"owner", site, pod, owner, nil, "", "n/p " + ownedBy(site, "a"), "n/a"},
		{"owner moves", site, pod, owner, nil, "n/p " + ownedBy(site, "a"), "n/p " + ownedBy(site, "b"), "n/a, n/b"},
		{"owner in another version", site, pod, owner, nil, "n/p " + ownedBy("apiVersion: example.com/v2, kind: Site", "a"), "", "n/a"},
		{"owner in another group", site, pod, owner, nil, "", "n/p " + ownedBy("apiVersion: other.com/v1, kind: Site", "a"), ""},
		{"owner of another kind", site, pod, owner, nil, "", "n/p " + ownedBy(bare, "a"), ""},
		{"owner in the core group", node, pod, owner, nil, "", "n/p " + ownedBy(node, "a"), "a"},
		{"owner that is no controller", site, pod, owner, nil, "", "n/p metadata: {ownerReferences: [{" + site + ", name: a}]}", ""},
		{"owner outside the namespaces", inN, pod, owner, nil, "", "m/p " + ownedBy(site, "a"), ""},
		{"namespaced owner of a cluster-scoped object", site, node, owner, three, "", "p " + ownedBy(site, "a"), ""},

		{"every owner", site, pod, everyOwner, nil, "", "n/p " + sharedBy(site+", name: a", site+", name: b, controller: true", bare+", name: c"), "n/a, n/b"},
		{"every owner, by group", site, pod, everyOwner, nil, "", "n/p " + sharedBy("apiVersion: other.com/v1, kind: Site, name: a", "apiVersion: example.com/v2, kind: Site, name: b"), "n/b"},
		{"every owner that is cluster-scoped", globalSite, pod, everyOwner, nil, "n/p " + sharedBy(globalSite+", name: a"), "n/p " + sharedBy(globalSite+", name: b"), "a, b"},
		{"every namespaced owner of a cluster-scoped object", site, node, everyOwner, three, "", "p " + sharedBy(site+", name: a"), ""},
		{"only the controller", site, pod, "owner: {controllerOnly: true}", nil, "", "n/p " + sharedBy(site+", name: a", site+", name: b, controller: true"), "n/b"},

		{"existing owner", site, pod, owner + existing, three, "n/p " + ownedBy(site, "a"), "n/p " + ownedBy(site, "gone"), "n/a"},
		{"existing names", site, pod, annotation + existing, three, "", "n/p" + noted("gone, b, nn/a, nn/b"), "n/b, nn/a"},
		{"existing keys", site, pod, "keys: object.k" + existing, three, "", "n/p k: [n/a, a, n/gone]", "n/a"},

		{"list of names", site, pod, annotation, nil, "", "n/p" + noted(" a, m/b,c ,, "), "m/b, n/a, n/c"},
		{"list on lines", site, pod, annotation, nil, "", `n/p metadata: {annotations: {k: "a\r\nb\n"}}`, "n/a, n/b"},
		{"list with a mistake", site, pod, annotation, nil, "", "n/p" + noted("a, B"), "n/a, error"},
		{"list without commas", site, pod, annotation, nil, "", "n/p" + noted("a b"), "n/a b, error"},
		{"list of nothing", site, pod, annotation, nil, "", "n/p" + noted(" , "), ""},
		{"name that may hold a comma", role, pod, annotation, nil, "", "n/p" + noted("system:a,B"), "n/B, n/system:a, n/system:a,B"},
		{"reference in a list", site, pod, referenced, []string{"n/a ref: 'q, p'", "m/b ref: 'q,n/p'", "n/c ref: 'pp, q'"}, "", "n/p", "m/b, n/a"},
		{"reference that may hold a comma", site, role, referenced, []string{"n/a ref: 'p,Q'"}, "", "n/p,Q", "n/a"},

		{"annotation", site, pod, annotation, nil, "n/p" + noted("a"), "n/p" + noted("m/b"), "m/b, n/a"},
		{"annotation missing or empty", site, pod, annotation, nil, "n/p", "n/p" + noted(""), ""},
		{"annotation without a name", site, pod, annotation, nil, "", "n/p" + noted("n/"), "error"},
		{"annotation with two slashes", site, pod, annotation, nil, "n/p" + noted("a/b/c"), "n/p" + noted("a"), "n/a, error"},
		{"annotation that is no key", site, pod, annotation, nil, "", "n/p" + noted("a\tb"), "error"},
		{"annotation outside the namespaces", inN, pod, annotation, nil, "m/p" + noted("a"), "m/p" + noted("n/b"), "n/b"},
		{"annotation names a cluster-scoped object", globalSite, pod, annotation, nil, "n/p" + noted("a"), "n/p" + noted("n/b"), "a, b"},
		{"annotation on a cluster-scoped object", site, node, annotation, append(three, "n/aa"), "", "p" + noted("a"), "n/a, nn/a"},
		{"label", inN, pod, "label: app", nil, "", web, "n/web"},
		{"label outside the namespaces", inN, pod, "label: app", nil, "", "m/p metadata: {labels: {app: web}}", ""},

		{"all in a namespace", site, pod, "all: Namespace", three, "n/p", "n/p", "n/a, n/b"},
		{"all in the cluster", site, pod, "all: Cluster", three, "", "n/p", "n/a, n/b, nn/a"},
		{"all, from a cluster-scoped object", site, node, "all: Namespace", three, "", "p", "n/a, n/b, nn/a"},
		{"all in a Namespace", site, namespace, "all: Namespace", three, "nn", "nn", "nn/a"},
		{"all in the cluster, from a Namespace", site, namespace, "all: Cluster", three, "", "nn", "n/a, n/b, nn/a"},
		{"all that are cluster-scoped, from a Namespace", globalSite, namespace, "all: Namespace", []string{"a"}, "", "nn", "a"},
		{"all that are cluster-scoped", globalSite, pod, "all: Namespace", []string{"a"}, "", "n/p", "a"},

		{"keys", site, pod, "keys: object.k", nil, "n/p k: a", "n/p k: [b, '', b, a]", "a, b"},
		{"keys that are invalid", site, pod, "keys: object.k", nil, "", `n/p k: ["a\nb", c]`, "c, error"},
		{"keys fails on one state", site, pod, "keys: object.k", nil, "n/p", "n/p k: a", "a, resync, error"},

		{"reference by name", site, pod, referenced, []string{"n/a ref: p", "n/b ref: pp", "m/c ref: p", "n/d ref: [q, p]"}, "", "n/p", "n/a, n/d"},
		{"reference to another namespace", site, pod, referenced, []string{"m/a ref: {name: p, namespace: 'n'}", "n/b ref: {name: p, namespace: m}", "m/c ref: n/p"}, "n/p", "", "m/a, m/c"},
		{"reference with a kind", site, deployment, referenced, []string{
			"n/a ref: {name: p, kind: Deployment}", "n/b ref: {name: p, kind: Pod}", "n/c ref: {name: p, apiVersion: apps/v9, kind: Deployment}",
			"n/d ref: {name: p, apiVersion: v1, kind: Deployment}", "n/e ref: {name: p, apiVersion: apps/v1}",
		}, "", "n/p", "n/a, n/c, n/e"},
		{"reference to a cluster-scoped object", site, node, referenced, []string{"n/a ref: p", "m/b ref: {name: p, namespace: x}", "m/c ref: q"}, "", "p", "m/b, n/a"},
		{"reference from a cluster-scoped object", globalSite, pod, referenced, []string{"a ref: p", "b ref: {name: p, namespace: m}", "c ref: n/p"}, "", "n/p", "a, c"},
		{"reference by expression", site, pod, `referencedBy: {keys: "{'name': object.r + 'x'}"}`, []string{"n/a r: p", "n/b r: q"}, "", "n/px", "n/a"},

		{"selector forms", site, pod, selected, []string{
			"n/a sel: {app: web}", "n/b sel: {matchLabels: {app: web, tier: front}}", "n/c sel: {app: web, tier: back}", "m/d sel: {app: web}",
		}, "", web, "n/a, n/b"},
		{"selector operators", site, pod, selected, []string{
			requiring("n/a", "key: app, operator: In, values: [db, web]"), requiring("n/b", "key: app, operator: NotIn, values: [db]"),
			requiring("n/c", "key: app, operator: Exists"), requiring("n/d", "key: x, operator: DoesNotExist"),
			requiring("n/e", "key: app, operator: NotIn, values: [web]"), requiring("n/f", "key: x, operator: Exists"),
		}, "", web, "n/a, n/b, n/c, n/d"},
		{"selector, old and new labels", site, pod, selected, []string{"n/a sel: {app: web}", "n/b sel: {app: db}"}, web, "n/p metadata: {labels: {app: db}}", "n/a, n/b"},
		{"selector on a label named matchLabels", site, pod, selected, []string{"n/a sel: {matchLabels: x}"}, "", "n/p metadata: {labels: {matchLabels: x}}", "n/a"},
		{"empty selectors match none", site, pod, selected, empties, "", web, ""},
		{"empty selectors match all", site, pod, "selectedBy: {path: sel, emptyMatches: All}", empties, "", "n/p", "n/a, n/b, n/c, n/d"},
		{"only empty selectors match all", site, pod, "selectedBy: {path: sel, emptyMatches: All, missingMatches: None}", empties, "", "n/p", "n/b, n/c, n/d"},
		{"only missing selectors match all", site, pod, "selectedBy: {path: sel, missingMatches: All}", empties, "", "n/p", "n/a"},
		{"selectors in all namespaces", site, pod, "selectedBy: {path: sel, namespaces: All}", []string{"n/a sel: {app: web}", "m/b sel: {app: web}", "m/c sel: {app: db}"}, "", web, "m/b, n/a"},
		{"invalid selectors", site, pod, "selectedBy: {path: sel, emptyMatches: All}", []string{
			requiring("n/a", "key: app, operator: Near"), requiring("n/b", "key: x, operator: NotIn"), "n/c sel: {app: 1}", "n/d sel: {matchLabels: [a]}",
		}, "", web, ""},
		{"several selectors", site, pod, "selectedBy: {path: 'sel[*]'}", []string{"n/a sel: [{app: db}, 1, {app: web}]"}, "", web, "n/a"},
		{"labelsPath", site, pod, "selectedBy: {path: sel, labelsPath: l}", []string{"n/a sel: {app: web}", "n/b sel: {app: db}"}, web, web + ", l: {app: db}", "n/b"},
		{"labelsPath leads nowhere", site, pod, "selectedBy: {path: sel, labelsPath: l}", []string{requiring("n/a", "key: app, operator: DoesNotExist")}, "", web, "n/a"},
		{"selector in a cluster-scoped object", globalSite, pod, selected, []string{"a sel: {app: web}"}, "", web, "a"},
		{"selector on a cluster-scoped object", site, node, selected, []string{"n/a sel: {app: web}", "m/b sel: {app: web}"}, "", web[2:], "m/b, n/a"},
		{"reference hides selector", site, pod, referenced + ", " + selected, []string{
			"n/a ref: p, sel: {app: db}", "n/b ref: q, sel: {app: web}", "n/c sel: {app: web}", "n/d ref: {name: ''}, sel: {app: web}",
		}, "", web, "n/a, n/c, n/d"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			_, in := newMapper(t, "for: {"+tc.primary+"}, watches: [{"+tc.watched+", map: {"+tc.mapping+"}}]")
			index(t, in[0], tc.indexed...)
			expect(t, in[1].mapOne(changeOf(t, tc.before, tc.after)), tc.want)
		})
	}
}

func TestUnreadableReferencesAskForResyncs(t *testing.T) {
	m, in := newMapper(t, "for: {"+site+"}, watches: [{"+pod+", map: {referencedBy: {keys: object.ref}}}]")
	index(t, in[0], "n/a ref: p", "n/b ref: p")
	broken := changeOf(t, "n/b ref: p", "n/b")
	if err := in[0].apply(broken); err == nil {
		t.Error("Apply reported no error")
	}
	equal(t, "keys", m.KeysAfter("", 9), []string{"n/a", "n/b"})
	expect(t, in[0].mapOne(broken), "n/b, resync, error")
	expect(t, in[1].mapOne(changeOf(t, "", "n/p")), "n/a, resync")

	index(t, in[0], "n/b ref: p")
	expect(t, in[0].mapOne(changeOf(t, "n/b", "n/b ref: p")), "n/b")
	expect(t, in[1].mapOne(changeOf(t, "", "n/p")), "n/a, n/b")
}

// sharedBy is the metadata of an object with these owner references.
func sharedBy(references ...string) string {
	return "metadata: {ownerReferences: [{" + strings.Join(references, "}, {") + "}]}"
}

func TestEveryOwnerOfAViaObjectGetsItsChildrensEvents(t *testing.T) {
	_, in := newMapper(t, "for: {"+site+"}, watches: [{"+pod+", map: {owner: {controllerOnly: false}, via: [{"+replicaSet+"}]}}]")
	shared := "n/r " + sharedBy(site+", name: a", site+", name: b")
	index(t, in[2], shared)
	expect(t, in[1].mapOne(changeOf(t, "", "n/p "+sharedBy(replicaSet+", name: r, controller: true", site+", name: c"))), "n/a, n/b, n/c")
	expect(t, in[2].mapOne(changeOf(t, shared, "n/r "+sharedBy(site+", name: b", site+", name: a"))), "")
	expect(t, in[2].mapOne(changeOf(t, shared, "n/r "+sharedBy(site+", name: d"))), "n/a, n/b, n/d")
}

func TestExistingOnlyMakesUpForAnIndexThatLagged(t *testing.T) {
	for trigger, want := range map[string]string{
		"events: [Update]":             "n/a",
		"backoff: Wait":                "n/a",
		"throttle: 1h, backoff: Reset": "n/a Reset",
		"events: [Create], delay: 1h":  "n/a, n/a in 1h0m0s",
	} {
		_, in := newMapper(t, "for: {"+site+", triggers: [{"+trigger+"}]}, watches: [{"+pod+", map: {owner: {}, existingOnly: true}}]")
		expect(t, in[1].mapOne(changeOf(t, "", "n/p "+ownedBy(site, "a"))), "")
		expect(t, in[0].mapOne(changeOf(t, "", "n/a")), want)
		if lookups := in[1].Lookups(in[1].resource()); len(lookups) != 1 || !lookups[0].For {
			t.Errorf("the watch's batches name %d indexes, want that of the for objects", len(lookups))
		}
	}
}

func TestAReferenceThatCannotBeANameIsReported(t *testing.T) {
	for _, tc := range []struct{ primary, value, want string }{
		{site, "'p, q r'", `"q r" cannot be an object's name`},
		{site, "[p, a/b/c]", `"a/b/c" cannot be`},
		{site, "[p, 7]", `"7" cannot be`},
		{site, "[p, {name: Q, namespace: m}]", `"m/Q" cannot be`},
		{"apiVersion: v1, kind: Secret", "'p, Hunter2'", "referencedBy: a value in this Secret cannot be"},
		{site, "[p, '', {}, null]", "<nil>"},
	} {
		_, in := newMapper(t, "for: {"+tc.primary+"}, watches: [{"+pod+", map: {referencedBy: {path: ref}}}]")
		created := changeOf(t, "", "n/a ref: "+tc.value)
		if got := fmt.Sprint(in[0].apply(created)); !strings.Contains(got, tc.want) {
			t.Errorf("%s gave the error %s, want %s", tc.value, got, tc.want)
		}
		// The other references count, and nothing is unknown, so there is no resync.
		expect(t, in[0].mapOne(created), "n/a Reset")
		expect(t, in[1].mapOne(changeOf(t, "", "n/p")), "n/a")
	}
}
