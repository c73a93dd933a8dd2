// Package release knows which release of reconq is running.
package release

import "runtime/debug"

const module = "github.com/reconq/reconq"

// Version returns the version that the go command recorded, also where another program
// embeds the server.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append([]*debug.Module{&info.Main}, info.Deps...) {
			if m.Path == module && m.Version != "" {
				return m.Version
			}
		}
	}
	return "(devel)"
}
