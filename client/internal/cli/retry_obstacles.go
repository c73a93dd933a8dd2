package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	// maxGroupLookups bounds the calls that retry makes to learn the groups of keys that were named.
	maxGroupLookups = 100
	maxGroupNotes   = 10
)

// obstacles is what keeps keys from running although a retry has made them due.
type obstacles struct {
	queue  string
	paused bool
	// stopped has the queue's groups that are held or broken.
	stopped map[string]reconqv1.GroupState
	// groupOf has the group of each retried key, where that is known.
	groupOf map[string]string
	// unchecked counts the keys whose groups are not known.
	unchecked int
}

// findObstacles looks for what still holds back retried keys. It ignores errors, because the retry has
// already succeeded and the user may not have the right to view the queue.
func (a *app) findObstacles(ctx context.Context, queue string) *obstacles {
	o := &obstacles{queue: queue, stopped: map[string]reconqv1.GroupState{}, groupOf: map[string]string{}}
	resp, _ := call(ctx, a, a.operator.GetQueue, &reconqv1.GetQueueRequest{Queue: queue})
	o.paused = resp.GetQueue().GetStatus().GetState() == reconqv1.QueueState_QUEUE_STATE_PAUSED
	if counts := resp.GetQueue().GetGroups(); counts.GetHeld()+counts.GetBroken() > 0 {
		list, _ := call(ctx, a, a.operator.ListGroups, &reconqv1.ListGroupsRequest{Queue: queue})
		for _, g := range list.GetGroups() {
			if state := g.GetState(); state == reconqv1.GroupState_GROUP_STATE_HELD || state == reconqv1.GroupState_GROUP_STATE_BROKEN {
				o.stopped[g.GetName()] = state
			}
		}
	}
	return o
}

// lookUpGroups asks for the groups of the first keys, if any group is stopped.
func (a *app) lookUpGroups(ctx context.Context, o *obstacles, keys []string) {
	if len(o.stopped) == 0 {
		return
	}
	o.unchecked = len(keys)
	for _, key := range keys[:min(len(keys), maxGroupLookups)] {
		resp, err := call(ctx, a, a.operator.GetKey, &reconqv1.GetKeyRequest{Queue: o.queue, Key: key})
		if err != nil {
			return
		}
		if o.unchecked--; resp.GetGroup() != nil {
			o.groupOf[key] = resp.GetGroup().GetName()
		}
	}
}

// of is a clause that says what holds a key back, or is empty.
func (o *obstacles) of(key string) string {
	if group, ok := o.groupOf[key]; ok && o.stopped[group] != 0 {
		return fmt.Sprintf(", but its group %s is %s", groupWord(group), word(o.stopped[group]))
	}
	if o.paused {
		return ", but the queue is paused"
	}
	return ""
}

// warnOfObstacles says how to remove each obstacle.
func (a *app) warnOfObstacles(o *obstacles) error {
	var notes []string
	queue := shellWord(o.queue)
	if o.paused {
		notes = append(notes, fmt.Sprintf("no key runs while %s is paused; to resume it: %s resume %s", o.queue, a.name(), queue))
	}
	waiting := map[string]int{}
	for _, group := range o.groupOf {
		if o.stopped[group] != 0 {
			waiting[group]++
		}
	}
	for i, group := range slices.Sorted(maps.Keys(waiting)) {
		if i == maxGroupNotes {
			notes = append(notes, fmt.Sprintf("keys wait in %s too; to list them: %s groups %s", count(len(waiting)-i, "other group"), a.name(), queue))
			break
		}
		notes = append(notes, fmt.Sprintf("the group %s is %s, which holds back %d of these keys; to release it: %s release %s",
			groupWord(group), word(o.stopped[group]), waiting[group], a.name(), target(o.queue, group)))
	}
	if o.unchecked > 0 {
		notes = append(notes, fmt.Sprintf("the last %d of these keys may be in groups that are held or broken; to list those: %s groups %s", o.unchecked, a.name(), queue))
	}
	for _, note := range notes {
		if err := say(a.stderr, "Warning: %s", note); err != nil {
			return err
		}
	}
	return nil
}
