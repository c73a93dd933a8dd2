package manifest

import (
	"strings"
	"testing"
)

// Each case is a spec with one mistake, which must give one line.
func TestMistakesInASpec(t *testing.T) {
	const pods = "apiVersion: v1, kind: Pod"
	source := func(s string) string { return "for: {" + pods + ", " + s + "}" }
	trigger := func(s string) string { return source("triggers: [{" + s + "}]") }
	watches := func(s string) string { return "for: {" + pods + "}, watches: [" + s + "]" }
	mapping := func(s string) string { return watches("{" + pods + ", map: {" + s + "}}") }
	byWorker := func(s string) string {
		return "shareObjects: true, watches: [{" + pods + ", map: {worker: {}}, " + s + "}]"
	}
	expression := func(s string) string { return source("labelSelector: {matchExpressions: [{" + s + "}]}") }
	groups := func(s string) string { return source("") + ", groups: {" + s + "}" }

	for _, c := range [][2]string{
		{"leaseTtl: 1s", `leaseTtl: unknown field; did you mean "leaseTTL"?`},
		{"max_in_flight: 1", `max_in_flight: unknown field; did you mean "maxInFlight"?`},
		{"colour: red", "colour: unknown field; the fields here are fairness, for, groups,"},
		{"leaseTTL: 499ms", "leaseTTL: must be from 500ms to 87600h, not 499ms"},
		{"history: {maxSize: 4MB}", `history.maxSize: must be a size such as 4Mi or 512Ki, not "4MB"`},
		{"history: {maxSize: 4m}", "history.maxSize: must be a size"},
		{"history: {maxSize: -1}", "history.maxSize: must be a size"},
		{"history: {maxSize: 1e999999999}", "history.maxSize: must be a size"},
		{"history: {maxSize: 4}", "history.maxSize: 4 is outside 64Ki to 1Gi"},
		{"history: {maxSize: 2Gi}", "history.maxSize: 2Gi is outside 64Ki to 1Gi"},
		{"history: {maxSize: 1e99}", "history.maxSize: …is outside 64Ki to 1Gi"},
		{"history: {runsPerKey: 0}", "history.runsPerKey: must be from 1 to 100"},
		{"leaseTTL: 0", "leaseTTL: must be from 500ms"},
		{"parkedTTL: 7d", `parkedTTL: "7d" is not a duration`},
		{"parkedTTL: 87601h", "parkedTTL: must be from 1ms to 87600h, not 87601h"},
		{"runTimeout: -1s", "runTimeout: must be from 1ms"},
		{"minInterval: [1s]", "minInterval: must be a duration"},
		{"resyncPeriod: 1h", "resyncPeriod: …add spec.for"},
		{source("") + ", resyncPeriod: 1ms", "resyncPeriod: must be from 100ms"},
		{"maxKeys: 0", "maxKeys: must be at least 1, not 0"},
		{"maxKeys: 4294967297", `maxKeys: "4294967297" is out of range`},
		{"maxKeys: 1.5", "maxKeys: must be a whole number"},
		{"maxKeys: '5'", "maxKeys: …remove the quotes"},
		{"maxKeys: 010", "maxKeys: …octal"},
		{"maxInFlight: -1", "maxInFlight: must be at least 0"},
		{"requeueJitterPercent: 10%", "requeueJitterPercent: must be a whole number"},
		{"requeueJitterPercent: 101", "requeueJitterPercent: must be from 0 to 100"},
		{"fairness: namespace", `fairness: …did you mean "Namespace"?`},
		{"rateLimit: 5", "rateLimit: must be a map"},
		{"rateLimit: {burst: 5}", "rateLimit.limit: required"},
		{"rateLimit: {limit: 1, burst: 0}", "rateLimit.burst: must be from 1"},
		{"retry: {rateLimit: {limit: 1, period: 0s}}", "retry.rateLimit.period: must be from 1ms"},
		{"retry: {initialDelay: 0s}", "retry.initialDelay: must be from 1ms"},
		{"retry: {initialDelay: 1m, maxDelay: 1s}", "retry.maxDelay: must be at least initialDelay (1m), not 1s"},
		{"retry: {jitterPercent: -1}", "retry.jitterPercent: must be from 0 to 100"},
		{"retry: {maxAttempts: -1}", "retry.maxAttempts: must be at least 0"},
		{"retry: {giveUpAfter: 15}", "retry.giveUpAfter: …no unit"},
		{"retry: {giveUpAfter: 1d}", `retry.giveUpAfter: "1d" is not a duration`},
		{"retry: {giveUpAfter: -1m}", "retry.giveUpAfter: must be from 1ms"},
		{"retry: {giveupAfter: 1m}", `retry.giveupAfter: unknown field; did you mean "giveUpAfter"?`},

		{"fairness: Group", "fairness: Group needs spec.groups"},
		{"groups: {}, fairness: group", `fairness: …did you mean "Group"?`},
		{"group: {}", `group: unknown field; did you mean "groups"?`},
		{"groups: true", "groups: must be a map"},
		{"groups: [a, b]", "groups: must be a map"},
		{"groups: {path: spec.account}", "groups.path: …add groups.of or spec.for"},
		{"groups: {of: {" + pods + "}}", "groups.of: …add path"},
		{"groups: {path: a, of: {kind: Pod}}", "groups.of.apiVersion: required"},
		{"groups: {path: a, of: {" + pods + ", namespaces: [A]}}", `groups.of.namespaces[0]: "A" is not a valid namespace`},
		{"groups: {path: a, of: {" + pods + ", triggers: []}}", "groups.of.triggers: unknown field"},
		{"groups: {path: data.account, of: {apiVersion: v1, kind: Secret}}", "groups.path: …cannot come from a Secret's data"},
		{"groups: {path: data.account}, for: {apiVersion: v1, kind: Secret}", "groups.path: …cannot come from a Secret's data"},
		{groups("path: .spec.account"), `groups.path: invalid path ".spec.account"`},
		{groups("path: 'spec.accounts[*]'"), "groups.path: a key has one group"},
		{groups("path: metadata.managedFields"), "groups.path: metadata.managedFields is dropped"},
		{groups("path: a, of: {apiVersion: v1, kind: Node}"), "groups.of: the keys are those of spec.for"},
		{groups("path: a, of: {" + pods + ", namespaces: [a]}"), "groups.of.namespaces: has no effect beside spec.for"},
		{groups("path: a, of: {" + pods + ", labelSelector: {matchLabels: {a: b}}}"), "groups.of.labelSelector: has no effect beside spec.for"},
		{groups("path: a, of: {" + pods + ", fieldSelector: a=b}"), "groups.of.fieldSelector: has no effect beside spec.for"},
		{groups("maxInFlight: -1"), "groups.maxInFlight: must be at least 0"},
		{groups("rateLimit: 10"), "groups.rateLimit: must be a map"},
		{groups("rateLimit: {period: 1m}"), "groups.rateLimit.limit: required"},
		{groups("breaker: {}"), "groups.breaker.failures: required"},
		{groups("breaker: {failures: 1}"), "groups.breaker.failures: must be at least 2, not 1"},
		{groups("breaker: {failures: 2, cooldown: 0s}"), "groups.breaker.cooldown: must be from 1ms"},
		{groups("breaker: {failures: 2, cooldown: 30}"), "groups.breaker.cooldown: …no unit"},

		{"shareObjects: 'true'", "shareObjects: must be true or false"},
		{mapping("worker: {}"), "watches[0].map.worker: shows objects to workers; add shareObjects: true"},
		{byWorker("namespaces: [a]"), "watches[0].namespaces: has no effect beside map.worker"},
		{byWorker("labelSelector: {matchLabels: {a: b}}"), "watches[0].labelSelector: has no effect beside map.worker"},
		{byWorker("fieldSelector: a=b"), "watches[0].fieldSelector: has no effect beside map.worker"},
		{byWorker("optional: true"), "watches[0].optional: has no effect beside map.worker"},
		{byWorker("name: a}, {" + pods + ", map: {worker: {}}"), "watches[1].kind: watches[0] leaves this kind to workers too"},
		{"shareObjects: true, " + mapping("worker: {}, owner: {}"), "watches[0].map: owner and worker cannot stand together"},
		{"shareObjects: true, " + mapping("worker: {}, via: [{"+pods+"}]"), "watches[0].map.via: "},

		{"for: {kind: Pod}", "for.apiVersion: required"},
		{"for: {apiVersion: v1}", "for.kind: required"},
		{"for: {apiVersion: apps, kind: Deployment}", `for.apiVersion: "apps" is not an API version`},
		{"for: {apiVersion: core/v1, kind: Pod}", `for.apiVersion: "core/v1" is not an API version`},
		{"for: {apiVersion: v1, kind: pods}", `for.kind: "pods" is not a kind`},
		{source("namespaces: shop"), "for.namespaces: must be a list"},
		{source("namespaces: ['']"), `for.namespaces[0]: "" is not a valid namespace`},
		{source("namespaces: [null]"), "for.namespaces[0]: must be text"},
		{source("namespaces: [a, a]"), `for.namespaces[1]: "a" is listed twice`},
		{source("labelSelector: app=web"), "for.labelSelector: must be a map…matchLabels"},
		{source("labelSelector: {matchLabels: {a b: c}}"), `for.labelSelector.matchLabels["a b"]: "a b" is not a valid key`},
		{source("labelSelector: {matchLabels: {a: b c}}"), `for.labelSelector.matchLabels.a: "b c" is not a valid label value`},
		{expression("key: a, operator: in, values: [b]"), `for.labelSelector.matchExpressions[0].operator: …did you mean "In"?`},
		{expression("key: a, operator: In"), "for.labelSelector.matchExpressions[0].values: required"},
		{expression("key: a, operator: Exists, values: [b]"), "for.labelSelector.matchExpressions[0].values: Exists takes no values"},
		{source("fieldSelector: status.phase"), "for.fieldSelector: …not a field selector"},
		{source("fieldSelector: status.phase = Running"), "for.fieldSelector: …without spaces"},

		{trigger("events: [Create], changed: [spec]"), "for.triggers[0].changed: applies to Update events only"},
		{trigger("events: [update], changed: [spec]"), `for.triggers[0].events[0]: …did you mean "Update"?`},
		{trigger("events: ['']"), "for.triggers[0].events[0]: required"},
		{trigger("changed: [.spec]"), `for.triggers[0].changed[0]: invalid path ".spec"`},
		{trigger("changed: [metadata.managedFields]"), "for.triggers[0].changed[0]: metadata.managedFields is dropped"},
		{trigger("when: self.ready"), "for.triggers[0].when: invalid CEL…the variables are object and oldObject"},
		{trigger("when: !object.ready "), `for.triggers[0].when: YAML reads "!object.ready" as a tag`},
		{trigger("when: ! has(object.spec)"), `for.triggers[0].when: YAML reads "!" as a tag`},
		{trigger("when: &w ! has(object.spec)"), `for.triggers[0].when: YAML reads "!" as a tag`},
		{trigger("debounce: {quiet: 1s}"), "for.triggers[0].debounce.max: required"},
		{trigger("debounce: {quiet: 1, max: 2s}"), "for.triggers[0].debounce.quiet: …no unit"},
		{trigger("debounce: {quiet: 2s, max: 1s}"), "for.triggers[0].debounce.max: must be at least quiet (2s)"},
		{trigger("interrupt: 'true'"), "for.triggers[0].interrupt: must be true or false"},
		{trigger("interrupt: true, delay: 1s"), "for.triggers[0].interrupt: a trigger with a delay cannot interrupt"},
		{byWorker("triggers: [{interrupt: true, delay: 1s}]"), "watches[0].triggers[0].interrupt: a trigger with a delay cannot interrupt"},
		{trigger("priority: -101"), "for.triggers[0].priority: must be from -100 to 100"},
		{trigger("backoff: never"), `for.triggers[0].backoff: "never" is not one of Bypass, Reset, Wait`},

		{mapping("owner: null"), "watches[0].map: no mapping; set one of owner: {}"},
		{mapping("owner: true"), "watches[0].map.owner: …write {}"},
		{mapping("ownr: {}"), `watches[0].map.ownr: unknown field; did you mean "owner"?`},
		{mapping("owner: {}, label: a"), "watches[0].map: label and owner cannot stand together"},
		{mapping("label: a, via: [{" + pods + "}]"), "watches[0].map.via: works only beside owner or referencedBy"},
		{mapping("owner: {}, via: [{kind: Pod}]"), "watches[0].map.via[0].apiVersion: required"},
		{mapping("annotation: a/b/c"), "watches[0].map.annotation: …not a valid key"},
		{mapping("all: true"), "watches[0].map.all: …not one of Namespace, Cluster"},
		{mapping("referencedBy: {}"), "watches[0].map.referencedBy: set exactly one"},
		{mapping("referencedBy: {path: a, keys: object.a}"), "watches[0].map.referencedBy: set exactly one"},
		{mapping("referencedBy: {keys: '1'}"), "watches[0].map.referencedBy.keys: invalid CEL"},
		{mapping("selectedBy: {}"), "watches[0].map.selectedBy.path: required"},
		{mapping("selectedBy: {path: a, emptyMatches: all}"), `watches[0].map.selectedBy.emptyMatches: …did you mean "All"?`},
		{mapping("selectedBy: {path: a, missingMatches: Some}"), "watches[0].map.selectedBy.missingMatches: …not one of None, All"},
		{mapping("selectedBy: {path: a, namespaces: Cluster}"), "watches[0].map.selectedBy.namespaces: …not one of Same, All"},
		{"watches: [{" + pods + ", map: {keys: object.a, existingOnly: true}}]", "watches[0].map.existingOnly: …add spec.for"},
		{"shareObjects: true, watches: [{" + pods + ", map: {worker: {}, existingOnly: true}}]", "watches[0].map.existingOnly: does not filter"},
		{mapping("keys: oldObject.a"), "watches[0].map.keys: invalid CEL…the only variable here is object"},
		{"watches: [{" + pods + ", map: {owner: {}}}]", "watches[0].map.owner: …add spec.for"},
		{watches("{" + pods + ", optional: 'true', map: {owner: {}}}"), "watches[0].optional: must be true or false"},
		{watches("{name: for, " + pods + ", map: {owner: {}}}"), `watches[0].name: "for" is reserved`},
		{watches("{name: My Pods, " + pods + ", map: {owner: {}}}"), "watches[0].name: …not a valid name"},
		{watches("&w {" + pods + ", map: {owner: {}}}, *w"), `watches[1].name: watches[0] is named "pod" too`},

		{"requires: [{" + pods + "}]", "requires[0].name: required"},
		{"requires: [{" + pods + ", name: a/b}]", "requires[0].name: …a namespace goes in its own field"},
		{"requires: [{" + pods + ", name: a, when: oldObject == null}]", "requires[0].when: invalid CEL"},
	} {
		t.Run(c[0], func(t *testing.T) {
			queues, err := Parse("q", []byte(named("a")+"spec: {"+c[0]+"}"))
			wantReport(t, queues, err, "q:4: spec."+c[1])
		})
	}
}

func TestSpecsAtTheEdgeAreAccepted(t *testing.T) {
	for _, spec := range []string{
		"leaseTTL: 500ms, parkedTTL: 87600h, maxKeys: 2147483647",
		"resyncPeriod: 0, minInterval: 0s, runTimeout: 0, maxInFlight: 0, fairness: None",
		"watches: [{apiVersion: v1, kind: Pod, optional: yes, map: {keys: object.spec.nodeName}}]",
		"shareObjects: true, resyncPeriod: 1h, watches: [{apiVersion: v1, kind: Pod, map: {worker: {}}, triggers: [{throttle: 1s}]}]",
		"groups: {maxInFlight: 0}, fairness: Group, retry: {giveUpAfter: 87600h}",
		`groups: {path: "metadata.labels['example.com/account']", of: {apiVersion: v1, kind: Secret}}`,
		"for: {apiVersion: v1, kind: Pod, triggers: [{interrupt: true, throttle: 1s}, {interrupt: false, delay: 1s}]}",
		"requires: [{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, name: 'system:node'}]",
		"for: {apiVersion: example.com/v1, kind: widget, triggers: [{}, {when: '!has(object.spec)'}]}",
	} {
		if _, err := Parse("q", []byte(named(strings.Repeat("a", 253))+"spec: {"+spec+"}")); err != nil {
			t.Errorf("%s: %v", spec, err)
		}
	}
}

func TestValidate(t *testing.T) {
	var q ReconcileQueue
	q.Spec.MaxInFlight = -1
	wantReport(t, nil, Validate(&q), "metadata.name: required", "spec.maxInFlight: must be at least 0")
	q.Name, q.Spec.MaxInFlight = "a", 1
	if err := Validate(&q); err != nil {
		t.Error(err)
	}
}

func TestTriggerCovers(t *testing.T) {
	for _, c := range []struct {
		trigger                Trigger
		create, update, delete bool
	}{
		{Trigger{}, true, true, true},
		{Trigger{Events: []EventType{EventDelete}}, false, false, true},
		{Trigger{Changed: []string{"spec"}}, false, true, false},
		{Trigger{Changed: []string{"spec"}, Events: []EventType{EventCreate, EventUpdate}}, true, true, false},
	} {
		for event, want := range map[EventType]bool{EventCreate: c.create, EventUpdate: c.update, EventDelete: c.delete} {
			if got := c.trigger.Covers(event); got != want {
				t.Errorf("%+v covers %s: got %t", c.trigger, event, got)
			}
		}
	}
}
