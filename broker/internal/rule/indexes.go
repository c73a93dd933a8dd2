package rule

import "github.com/reconq/reconq/broker/internal/cache"

// Indexes hold what one set of rules needs to know of the for objects and the
// via objects. They are not safe for concurrent use.
type Indexes struct {
	rules   *Rules
	objects forIndex
	// owners has an index for each via input.
	owners map[*Input]ownerIndex
}

// NewIndexes returns empty indexes for the inputs of these rules.
func NewIndexes(r *Rules) *Indexes {
	x := &Indexes{rules: r, objects: newForIndex(r)}
	for _, in := range r.inputs {
		if !in.Via {
			continue
		}
		if x.owners == nil {
			x.owners = map[*Input]ownerIndex{}
		}
		x.owners[in] = ownerIndex{}
	}
	return x
}

// Replace makes a list an input's whole index for a namespace. The namespace is
// empty for all of them, and for a cluster-scoped kind. An error is one to count
// and show: the rest of the list is indexed all the same.
func (x *Indexes) Replace(in *Input, namespace string, objects []*cache.Object) error {
	switch {
	case in.For:
		return x.objects.replace(namespace, objects)
	case in.Via:
		x.owners[in].replace(in.mapping, namespace, objects)
	}
	return nil
}

// Apply brings an input's index up to a change. The index may run ahead of the
// changes that are being mapped. An error is one to count and show: the change
// is applied all the same.
func (x *Indexes) Apply(in *Input, c cache.Change) error {
	switch {
	case in.For && c.New != nil:
		return x.objects.put(c.New)
	case in.For && c.Old != nil:
		x.objects.remove(c.Old.Key())
	case in.Via && c.New != nil:
		x.owners[in].put(in.mapping, c.New)
	case in.Via && c.Old != nil:
		x.owners[in].remove(c.Old)
	}
	return nil
}

// Clear empties an input's index, as is needed when its kind is no longer served.
func (x *Indexes) Clear(in *Input) {
	if in.For {
		x.objects = newForIndex(x.rules)
	}
	clear(x.owners[in])
}

// KeysAfter returns up to limit keys of for objects that follow after, in byte order.
func (x *Indexes) KeysAfter(after string, limit int) []string {
	var keys []string
	x.objects.keys.Ascend(after, func(key string) bool {
		if key != after && len(keys) < limit {
			keys = append(keys, key)
		}
		return len(keys) < limit
	})
	return keys
}
