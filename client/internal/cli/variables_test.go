package cli

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/reconq/reconq/client"
)

func TestNoFlagTakesAVariableOfARun(t *testing.T) {
	root := (&app{}).rootCommand()
	flagOf := map[string]string{}
	note := func(f *pflag.Flag) { flagOf[variableOf(f.Name)] = f.Name }
	root.PersistentFlags().VisitAll(note)
	for _, cmd := range root.Commands() {
		cmd.Flags().VisitAll(note)
	}
	wantText(t, flagOf["RECONQ_INCLUDE_PARKED"], "include-parked")
	for _, variable := range runVariables(client.Delivery{}, "") {
		if name, _, _ := strings.Cut(variable, "="); flagOf[name] != "" {
			t.Errorf("a worker's command that calls reconq would get --%s from %s", flagOf[name], name)
		}
	}
}
