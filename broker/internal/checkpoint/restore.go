package checkpoint

import "time"

// restore is what a broker knows of a restore of etcd. The checkpoint from before it has to be dropped, which
// leaves a gap and so starts a resync.
type restore struct {
	// disproved is a checkpoint that a probe found to be ahead of the cluster, or empty.
	disproved string
	// foundAt is the version at which this broker found the restored cluster, or empty.
	foundAt string
	// gapLost says that the store's latest gap ended before foundAt, so the store may have lost the gap that the
	// restore has left. The checkpoint that is back need not be ahead of the cluster, so no probe would tell.
	gapLost bool
}

func (r *restore) observe(checkpoint Progress) {
	r.gapLost = checkpoint.Version != "" && before(checkpoint.GapEnd, r.foundAt)
}

// WantsForget returns a request if the checkpoint is from before a restore of etcd.
func (t *Tracker) WantsForget() (f Forget, ok bool) {
	f = Forget{Position: Position{Source: t.Name}, Resource: t.Resource}
	if t.state == Restored || t.restore.gapLost {
		return f, true
	}
	f.Version = t.restore.disproved
	return f, f.Version != ""
}

// Forgot records that the store has received the request from WantsForget.
func (t *Tracker) Forgot() {
	switch r := &t.restore; {
	case t.state == Restored:
		t.state, t.stored, t.settled = Gap, Progress{}, ""
	case r.gapLost && r.disproved == "":
		// The gap may instead have been closed by a broker with an older list, which would close it at the same
		// version again. So this broker drops a checkpoint only once for each such version.
		r.foundAt = t.stored.GapEnd
	}
	t.restore.disproved, t.restore.gapLost, t.doubt.nextProbe = "", false, time.Time{}
}
