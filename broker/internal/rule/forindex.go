package rule

import (
	"cmp"
	"strings"

	"github.com/tidwall/btree"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/queue"
)

// forIndex is what the mappings know of the for objects.
type forIndex struct {
	keys btree.Set[string]
	// names holds "name/namespace" for each namespaced object, if a mapping needs that.
	names *btree.Set[string]
	links []*linkIndex
}

func newForIndex(r *Rules) (x forIndex) {
	if r.findsByName {
		x.names = &btree.Set[string]{}
	}
	for _, rule := range r.links {
		x.links = append(x.links, newLinkIndex(rule))
	}
	return x
}

func (x *forIndex) put(o *cache.Object) (first error) {
	key := o.Key()
	if err := queue.CheckKey(key); err != nil {
		return about(key, err)
	}
	x.keys.Insert(key)
	if x.names != nil && o.Namespace != "" {
		x.names.Insert(flip(key))
	}
	s := stateOf(o)
	for _, index := range x.links {
		found, err := index.rule.read(s)
		index.set(key, found)
		first = cmp.Or(first, err)
	}
	return about(key, first)
}

func (x *forIndex) remove(key string) {
	x.keys.Delete(key)
	if x.names != nil {
		x.names.Delete(flip(key))
	}
	for _, index := range x.links {
		index.set(key, links{})
	}
}

// ListError is the first error in a list of for objects, and the number of objects that had one.
type ListError struct {
	error
	Objects int
}

func (x *forIndex) replace(namespace string, objects []*cache.Object) error {
	var failed ListError
	listed := make(map[string]bool, len(objects))
	for _, o := range objects {
		listed[o.Key()] = true
		if err := x.put(o); err != nil {
			failed = ListError{cmp.Or(failed.error, err), failed.Objects + 1}
		}
	}
	var gone []string
	x.each(namespace, func(key string) {
		if !listed[key] {
			gone = append(gone, key)
		}
	})
	for _, key := range gone {
		x.remove(key)
	}
	if failed.Objects == 0 {
		return nil
	}
	return failed
}

// each emits the keys in a namespace, or all if that is empty.
func (x *forIndex) each(namespace string, emit func(string)) {
	if namespace != "" {
		namespace += "/"
	}
	withPrefix(&x.keys, namespace, emit)
}

// eachNamed emits the keys of the objects of this name, in any namespace.
func (x *forIndex) eachNamed(name string, emit func(string)) {
	withPrefix(x.names, name+"/", func(flipped string) { emit(flip(flipped)) })
}

func withPrefix(set *btree.Set[string], prefix string, emit func(string)) {
	set.Ascend(prefix, func(s string) bool {
		if !strings.HasPrefix(s, prefix) {
			return false
		}
		emit(s)
		return true
	})
}

// flip turns "a/b" into "b/a".
func flip(key string) string {
	a, b, _ := strings.Cut(key, "/")
	return b + "/" + a
}
