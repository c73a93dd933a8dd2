package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"
)

// variableOf names the environment variable that stands in for a flag. No flag
// may share one with runVariables, since a worker's command may call reconq:
// hence the prefixes.
func variableOf(flag string) string {
	switch {
	case isFilter(flag):
		flag = "filter-" + flag
	case flag == "group":
		flag = "enqueue-" + flag
	}
	return "RECONQ_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

func documentVariables(flags *pflag.FlagSet) {
	flags.VisitAll(func(f *pflag.Flag) { f.Usage += " [$" + variableOf(f.Name) + "]" })
}

// applyVariables sets each flag that was not given from its variable, unless that is empty.
func applyVariables(flags *pflag.FlagSet) error {
	var first error
	flags.VisitAll(func(f *pflag.Flag) {
		name := variableOf(f.Name)
		value := os.Getenv(name)
		if first != nil || f.Changed || f.Name == "help" || value == "" {
			return
		}
		if err := f.Value.Set(value); err != nil {
			first = fmt.Errorf("%s=%q: %w; correct or unset it", name, value, err)
		}
	})
	return first
}
