package manifest

import "slices"

// Format2Fields returns the fields in use that the first release lacks. If there are any, the
// queue needs format 2 of the store, which that release's brokers refuse.
func (s Spec) Format2Fields() (fields []string) {
	interrupts := func(triggers []Trigger) bool {
		return slices.ContainsFunc(triggers, func(t Trigger) bool { return t.Interrupt })
	}
	add := func(field string, used bool) {
		if used {
			fields = append(fields, field)
		}
	}
	addMapping := func(field string, uses func(Mapping) bool) {
		add("watches.map."+field, slices.ContainsFunc(s.Watches, func(w Watch) bool { return uses(w.Map) }))
	}
	add("shareObjects", s.ShareObjects)
	addMapping("worker", func(m Mapping) bool { return m.Worker != nil })
	addMapping("existingOnly", func(m Mapping) bool { return m.ExistingOnly })
	addMapping("owner.controllerOnly", func(m Mapping) bool { return m.Owner != nil && m.Owner.ControllerOnly != nil })
	addMapping("selectedBy.missingMatches", func(m Mapping) bool { return m.SelectedBy != nil && m.SelectedBy.MissingMatches != "" })
	addMapping("selectedBy.namespaces", func(m Mapping) bool { return m.SelectedBy != nil && m.SelectedBy.Namespaces != "" })
	add("for.triggers.interrupt", s.For != nil && interrupts(s.For.Triggers))
	add("watches.triggers.interrupt", slices.ContainsFunc(s.Watches, func(w Watch) bool { return interrupts(w.Triggers) }))
	// The value Group of fairness needs groups.
	add("groups", s.Groups != nil)
	add("retry.giveUpAfter", s.Retry != nil && s.Retry.GiveUpAfter != nil)
	add("history", s.History != nil)
	return fields
}
