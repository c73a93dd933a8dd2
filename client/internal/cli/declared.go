package cli

import (
	"cmp"
	"strings"
	"time"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

// notableLag is the mapping lag from which a list of queues points it out.
const notableLag = time.Minute

// concern names, in one word, the worst that is amiss with a queue although it is active.
func concern(q *reconqv1.Queue) string {
	var down, groupsUnknown, setAside, needsWorker, lagging, specWaiting, notStarted string
	for _, w := range q.GetDeclaredWatches() {
		switch reason := w.GetReason(); {
		case reason == "Abandoned": // No worker declares it any more, so nothing is missed.
		case reason == "Starting", reason == "NotDeclared":
			notStarted = "Watch" + reason
		case w.GetState() != reconqv1.WatchState_WATCH_STATE_ACTIVE:
			down = "Watch" + reason
		case w.GetSetAside() > 0:
			setAside = "ChangesSetAside"
		case w.GetLag().AsDuration() >= notableLag:
			lagging = "MappingLags"
		}
	}
	if q.GetNeedsWorker() != "" {
		needsWorker = "NeedsWorker"
	}
	if q.GetSpecWaiting() != "" {
		specWaiting = "SpecWaiting"
	}
	if q.GetGroups().GetError() != "" {
		groupsUnknown = "GroupsUnknown"
	}
	var pathWarning string
	if len(q.GetWarnings()) > 0 {
		pathWarning = "PathWarning"
	}
	return cmp.Or(down, groupsUnknown, setAside, needsWorker, lagging, specWaiting, notStarted, pathWarning)
}

// scopeText writes a scope as in "Pod (v1, in shop, labels app=web, metadata only)".
func scopeText(s *reconqv1.ObjectScope) string {
	details := []string{s.GetApiVersion()}
	for _, part := range [][2]string{{"in", s.GetNamespace()}, {"labels", s.GetLabelSelector()}, {"fields", s.GetFieldSelector()}} {
		if part[1] != "" {
			details = append(details, part[0]+" "+part[1])
		}
	}
	if s.GetForm() == reconqv1.ObjectForm_OBJECT_FORM_METADATA {
		details = append(details, "metadata only")
	}
	return qualified(s.GetKind(), strings.Join(details, ", "))
}

func writeDeclaredWatches(b *strings.Builder, watches []*reconqv1.DeclaredWatch) error {
	if len(watches) == 0 {
		return nil
	}
	b.WriteString("Declared watches:\n")
	t := newTable("SCOPE", "STATE", "REASON", "OBJECTS", "DECLARERS", "MAPPER", "LAG", "SET ASIDE", "TRIGGERS")
	t.indent = "  "
	for _, w := range watches {
		state, lag := word(w.GetState()), ""
		if w.GetResyncing() {
			state = qualified(state, "resyncing")
		}
		if w.GetLag() != nil {
			lag = age(w.GetLag().AsDuration())
		}
		t.add(scopeText(w.GetScope()), state, w.GetReason(), w.GetObjects(), w.GetDeclarers(), w.GetMapper(), lag, w.GetSetAside(), w.GetTriggers())
		t.note("Message", w.GetMessage())
		t.note("Last error", w.GetLastError())
	}
	return t.flush(b)
}

func writeHeldScopes(b *strings.Builder, scopes []*reconqv1.HeldScope) error {
	if len(scopes) == 0 {
		return nil
	}
	b.WriteString("Held for reads:\n")
	t := newTable("SCOPE", "STATE", "REASON", "OBJECTS", "ANSWERED", "UNANSWERED")
	t.indent = "  "
	for _, s := range scopes {
		t.add(scopeText(s.GetScope()), word(s.GetState()), s.GetReason(), s.GetObjects(), s.GetReads(), s.GetUnanswered())
		t.note("Message", s.GetMessage())
	}
	return t.flush(b)
}
