package objects

import (
	"slices"
	"time"

	"github.com/reconq/reconq/broker/internal/cache"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// valueOverhead estimates what one value of one object takes beside its text.
const valueOverhead = 128

// indexName identifies one index function within a scope.
type indexName struct{ caller, revision, index string }

// rememberedIndex holds the values that one index function returned for a view's objects. The view's lock guards it.
type rememberedIndex struct {
	// unknown are the objects whose current state has no result.
	unknown sorted
	// values has the results that are not empty, each sorted, and byValue is its reverse.
	values     map[*cache.Object][]string
	byValue    map[string]sorted
	valueBytes int
	lastUsed   time.Time
}

// reset forgets every result.
func (x *rememberedIndex) reset(objects sorted) {
	*x = rememberedIndex{unknown: slices.Clone(objects), values: map[*cache.Object][]string{}, byValue: map[string]sorted{}, lastUsed: x.lastUsed}
}

// size estimates the memory that the index takes.
func (x *rememberedIndex) size() int {
	const pointer = 8
	return x.valueBytes + pointer*cap(x.unknown)
}

// apply forgets the result for was, which is the state that a change replaces, if any.
func (x *rememberedIndex) apply(was *cache.Object, c cache.Change) {
	for _, value := range x.values[was] {
		x.valueBytes -= valueOverhead + len(value)
		if x.byValue[value] = x.byValue[value].without(was); len(x.byValue[value]) == 0 {
			delete(x.byValue, value)
		}
	}
	delete(x.values, was)
	x.unknown = x.unknown.after(c)
}

// remember stores results for the objects that have none. It ignores a result if the object has changed since.
func (x *rememberedIndex) remember(results []*pb.IndexedObject) {
	learned := make(map[*cache.Object]bool, len(results))
	for _, result := range results {
		o := x.unknown.get(result.GetNamespace(), result.GetName())
		if o == nil || o.Version != result.GetResourceVersion() || learned[o] {
			continue
		}
		learned[o] = true
		values := make([]string, len(result.GetValues()))
		for i, value := range result.GetValues() {
			values[i] = string(value)
		}
		slices.Sort(values)
		for _, value := range slices.Compact(values) {
			x.values[o] = append(x.values[o], value)
			x.byValue[value] = x.byValue[value].with(o)
			x.valueBytes += valueOverhead + len(value)
		}
	}
	x.unknown = slices.DeleteFunc(x.unknown, func(o *cache.Object) bool { return learned[o] })
}

// indexQuery selects the objects for which an index has a given value.
type indexQuery struct {
	index *rememberedIndex
	value string
}

// candidates counts the objects of a namespace that may satisfy the term.
func (t indexQuery) candidates(namespace string) int {
	return len(t.index.byValue[t.value].in(namespace)) + len(t.index.unknown.in(namespace))
}

// selectByTerms returns the objects of a namespace that satisfy all terms, and those for
// which that is not known. It looks only at the candidates of the narrowest term.
func selectByTerms(terms []indexQuery, namespace string) (matches, unindexed []*cache.Object) {
	narrowest := slices.MinFunc(terms, func(a, b indexQuery) int { return a.candidates(namespace) - b.candidates(namespace) })
candidates:
	for _, o := range slices.Concat(narrowest.index.byValue[narrowest.value].in(namespace), narrowest.index.unknown.in(namespace)) {
		into := &matches
		for _, t := range terms {
			if _, satisfied := slices.BinarySearch(t.index.values[o], t.value); satisfied {
				continue
			}
			if t.index.unknown.get(o.Namespace, o.Name) == nil {
				continue candidates
			}
			into = &unindexed
		}
		*into = append(*into, o)
	}
	return matches, unindexed
}
