package cache

// Update is the next piece of a scope's history. One with nothing but a Version
// is a bookmark. The subscriber owns the slices.
type Update struct {
	// Listed says that Objects is the whole state at Version. That is so for a
	// subscription's first update, after a Rewind, and after each break in the history.
	Listed bool
	// Objects is sorted by namespace and name.
	Objects []*Object
	// Changes are in the server's order.
	//
	// In a listed update they are instead the difference from the state that the
	// subscriber had reached, and all have the list's version. They begin with the
	// deletes of objects that the cache saw come and go in between, of which it keeps
	// as many as [Options] allows a log. A first update has only deletes that the cache
	// saw since the subscription began. A later list at a checkpoint has no Changes.
	Changes []Change
	// Restored is set on a listed update if the cluster's version has gone back since
	// the previous update, as after a restore of etcd.
	Restored bool
	// Version is the position after this update. It is empty once the scope has
	// turned out to have no order of versions: a list had no numeric version, a listed
	// object was newer than its list, or, outside Kubernetes' own API groups, a watch
	// event's version went back.
	Version string
}

// Change is a create (Old is nil), an update, or a delete (New is nil, and Old
// is the last state).
type Change struct {
	Old, New *Object
	// Version is the position of the change. The delete and the create of a
	// replaced object may share one, and then arrive in one update.
	//
	// It is empty if the change's position in the order is not certain, so that nobody
	// may skip it: the scope has no order, or the event's version was not a number
	// above the position before it. For example, Events that expire together are
	// deleted at one version, and only the first of those deletes has it.
	Version string
}

// keepMetadataOnly hides the body of every object in the update.
func (u *Update) keepMetadataOnly() {
	for i, o := range u.Objects {
		u.Objects[i] = o.metadataOnly()
	}
	for i := range u.Changes {
		c := &u.Changes[i]
		c.Old, c.New = c.Old.metadataOnly(), c.New.metadataOnly()
	}
}

// dropVersions makes the update one of a scope without an order.
func (u *Update) dropVersions() {
	u.Version, u.Restored = "", false
	for i := range u.Changes {
		u.Changes[i].Version = ""
	}
}
