package manifest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reconq/reconq/broker/internal/queue"
)

const (
	// minDuration is the resolution of a queue's clock.
	minDuration     = time.Millisecond
	maxDuration     = queue.MaxDuration
	minLeaseTTL     = 500 * time.Millisecond
	minResyncPeriod = 100 * time.Millisecond
	maxRate         = 1_000_000
)

// Validate checks a manifest that did not come from Load or Parse. The error
// lists each mistake on its own line as "field: message". The apiVersion and
// kind may be empty, as typed clients leave them.
func Validate(q *ReconcileQueue) error {
	typed := *q
	if typed.TypeMeta == (metav1.TypeMeta{}) {
		typed.TypeMeta = metav1.TypeMeta{APIVersion: APIVersion, Kind: Kind}
	}
	c := checker{compiled: compileCache{}}
	if c.queue("", &typed); len(c.problems) > 0 {
		return problemsError(c.problems)
	}
	return nil
}

// ParseSpec reads and checks the JSON of a queue's spec. One with a field that a later
// release added is refused, since to map by part of it could lose events.
func ParseSpec(name string, data []byte) (Spec, error) {
	var q ReconcileQueue
	q.Name = name
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&q.Spec); err != nil {
		return Spec{}, err
	}
	if err := Validate(&q); err != nil {
		return Spec{}, err
	}
	return q.Spec, nil
}

// checker gathers the mistakes in a decoded manifest.
type checker struct {
	problems []problem
	compiled compileCache
}

func (c *checker) report(at fieldPath, format string, args ...any) {
	c.problems = append(c.problems, problem{field: at, message: fmt.Sprintf(format, args...)})
}

func (c *checker) queue(at fieldPath, q *ReconcileQueue) {
	c.constant(at.child("apiVersion"), q.APIVersion, APIVersion)
	c.constant(at.child("kind"), q.Kind, Kind)
	if name := at.child("metadata").child("name"); c.required(name, q.Name, "name the queue") {
		c.name(name, q.Name)
	}
	at = at.child("spec")
	c.watches(at, &q.Spec)
	for i, r := range q.Spec.Requires {
		c.requirement(at.child("requires").index(i), r)
	}
	c.limits(at, &q.Spec)
	c.groups(at, &q.Spec)
	c.history(at.child("history"), q.Spec.History)
	if q.Spec.Retry != nil {
		c.retry(at.child("retry"), q.Spec.Retry)
	}
}

func (c *checker) limits(at fieldPath, s *Spec) {
	c.durationOrOff(at.child("resyncPeriod"), s.ResyncPeriod, minResyncPeriod)
	if s.Resync() > 0 && s.For == nil && !s.ShareObjects {
		c.report(at.child("resyncPeriod"), "a resync enqueues the objects of the for kind; add spec.for, or remove this")
	}
	c.number(at.child("requeueJitterPercent"), &s.RequeueJitterPercent, 0, 100)
	c.durationOrOff(at.child("minInterval"), s.MinInterval, minDuration)
	c.rateLimit(at.child("rateLimit"), s.RateLimit)
	c.number(at.child("maxInFlight"), &s.MaxInFlight, 0, math.MaxInt32)
	checkEnum(c, at.child("fairness"), s.Fairness, FairnessNone, FairnessNamespace, FairnessGroup)
	c.duration(at.child("leaseTTL"), s.LeaseTTL, minLeaseTTL)
	c.durationOrOff(at.child("runTimeout"), s.RunTimeout, minDuration)
	c.duration(at.child("parkedTTL"), s.ParkedTTL, minDuration)
	c.number(at.child("maxKeys"), s.MaxKeys, 1, math.MaxInt32)
}

func (c *checker) retry(at fieldPath, r *Retry) {
	initialOK := c.duration(at.child("initialDelay"), r.InitialDelay, minDuration)
	if c.duration(at.child("maxDelay"), r.MaxDelay, minDuration) && initialOK {
		c.notBelow(at.child("maxDelay"), r.MaxDelay, "initialDelay", r.InitialDelay)
	}
	c.number(at.child("jitterPercent"), r.JitterPercent, 0, 100)
	c.number(at.child("maxAttempts"), &r.MaxAttempts, 0, math.MaxInt32)
	c.durationOrOff(at.child("giveUpAfter"), r.GiveUpAfter, minDuration)
	c.rateLimit(at.child("rateLimit"), r.RateLimit)
	c.number(at.child("maxInFlight"), &r.MaxInFlight, 0, math.MaxInt32)
}

func (c *checker) rateLimit(at fieldPath, r *RateLimit) {
	if r == nil {
		return
	}
	if r.Limit == 0 {
		c.report(at.child("limit"), "required, from 1 to %d; for no limit, remove rateLimit", maxRate)
	} else {
		c.number(at.child("limit"), &r.Limit, 1, maxRate)
	}
	c.duration(at.child("period"), r.Period, minDuration)
	c.number(at.child("burst"), r.Burst, 1, maxRate)
}

func (c *checker) requirement(at fieldPath, r Requirement) {
	c.resource(at, r.Resource)
	if r.Namespace != "" {
		c.namespace(at.child("namespace"), r.Namespace)
	}
	// What else a name may hold depends on its kind.
	illegal := func(r rune) bool { return r == '/' || r == '%' || unicode.IsControl(r) }
	if c.required(at.child("name"), r.Name, "name the object") &&
		(r.Name == "." || r.Name == ".." || strings.ContainsFunc(r.Name, illegal)) {
		c.report(at.child("name"), "%s cannot be the name of an object; a namespace goes in its own field", quote(r.Name))
	}
	c.cel(at.child("when"), r.When, requirementCheck)
}

func (c *checker) required(at fieldPath, value, fix string) bool {
	if value == "" {
		c.report(at, "required; %s", fix)
	}
	return value != ""
}

func (c *checker) constant(at fieldPath, value, want string) {
	if c.required(at, value, "write "+want) && value != want {
		c.report(at, "must be %s, not %s", want, quote(value))
	}
}

// name applies the rule that Kubernetes has for the names of custom resources.
func (c *checker) name(at fieldPath, name string) {
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		c.report(at, `%s is not a valid name; use at most 253 lower-case letters, digits, "-" and ".", with a letter or digit at each end and around each "."`, quote(name))
	}
}

func (c *checker) namespace(at fieldPath, name string) {
	if len(validation.IsDNS1123Label(name)) > 0 {
		c.report(at, `%s is not a valid namespace; use at most 63 lower-case letters, digits and "-", with a letter or digit at each end`, quote(name))
	}
}

func (c *checker) number(at fieldPath, n *int32, least, most int32) {
	switch {
	case n == nil || least <= *n && *n <= most:
	case most == math.MaxInt32:
		c.report(at, "must be at least %d, not %d", least, *n)
	default:
		c.report(at, "must be from %d to %d, not %d", least, most, *n)
	}
}

// duration reports whether d is set and in range.
func (c *checker) duration(at fieldPath, d *metav1.Duration, least time.Duration) bool {
	if d != nil && (d.Duration < least || d.Duration > maxDuration) {
		c.report(at, "must be from %s to %s, not %s", formatDuration(least), formatDuration(maxDuration), formatDuration(d.Duration))
		return false
	}
	return d != nil
}

// durationOrOff also accepts zero, which means the same as no value.
func (c *checker) durationOrOff(at fieldPath, d *metav1.Duration, least time.Duration) {
	if durationOr(d, 0) != 0 {
		c.duration(at, d, least)
	}
}

func (c *checker) notBelow(at fieldPath, d *metav1.Duration, otherName string, other *metav1.Duration) {
	if d.Duration < other.Duration {
		c.report(at, "must be at least %s (%s), not %s", otherName, formatDuration(other.Duration), formatDuration(d.Duration))
	}
}

// checkEnum accepts one of the allowed values, or none.
func checkEnum[T ~string](c *checker, at fieldPath, value T, allowed ...T) {
	if value == "" || slices.Contains(allowed, value) {
		return
	}
	names := make([]string, len(allowed))
	for i, a := range allowed {
		names[i] = string(a)
	}
	hint := ""
	if name := Nearest(string(value), names); name != "" {
		hint = fmt.Sprintf("; did you mean %q?", name)
	}
	c.report(at, "%s is not one of %s%s", quote(string(value)), strings.Join(names, ", "), hint)
}
