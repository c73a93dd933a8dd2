package redisstore

import (
	"embed"
	"fmt"
	"regexp"
	"strings"

	"github.com/redis/go-redis/v9"
)

//go:embed lua
var lua embed.FS

// These first lines say what a script may do when Redis is out of memory. Only scripts that add keys or errors
// are refused then, so that a full server can drain.
const (
	grows  = "#!lua\n"
	writes = "#!lua flags=allow-oom\n"
	reads  = "#!lua flags=no-writes\n"
)

// loader defines use(name) for a script, which returns the value of the module lua/name.lua. A module runs at
// its first use in each call, so a call pays only for the modules that it needs, and their state lasts for one
// call.
const loader = `local sources, loaded = {}, {}
local function use(name)
  local module = loaded[name]
  if not module then
    module = sources[name]()
    loaded[name] = module
  end
  return module
end
`

var moduleUse = regexp.MustCompile(`use\('(\w+)'\)`)

// script is a Lua script, and the name of its file in lua/ops.
type script struct {
	*redis.Script
	name string
	// hasHistory says that the script needs the Redis keys of the history.
	hasHistory bool
}

// scripts has a script for each file in lua/ops.
type scripts struct {
	configure, report, remove, pause, command, purge      *script
	enqueue, exchange, accountFor, listen, roster         *script
	apply, positions, forget, startResync, continueResync *script
	applyAndExchange                                      *script
	regroup, hold, maintain, visitFields, setClock        *script
	// advance is apply for a batch without events, and runs even if Redis is full. growingExchange is exchange
	// for a batch with events or long errors, and is refused if Redis is full. trimHistory is writeHistory
	// without entries.
	advance, growingExchange, readHistory, writeHistory, trimHistory *script
	spec, listReports, missing, get, list, listGroups, stats         *script
}

// loadScripts joins each operation to the modules that it uses. standIns has the source of
// any that a test replaces.
func loadScripts(standIns map[string]string) *scripts {
	build := func(shebang, op string) *script {
		var (
			src     strings.Builder
			include func(user string)
		)
		included := map[string]bool{}
		include = func(user string) {
			for _, match := range moduleUse.FindAllStringSubmatch(user, -1) {
				if name := match[1]; !included[name] {
					module, replaced := standIns[name]
					if included[name] = true; !replaced {
						module = readLua(name)
					}
					fmt.Fprintf(&src, "sources.%s = function()\n%s\nend\n", name, module)
					include(module)
				}
			}
		}
		main := readLua("ops/" + op)
		include(main)
		return &script{redis.NewScript(shebang + loader + src.String() + main), op, included["history"] || op == "remove"}
	}
	return &scripts{
		configure: build(writes, "configure"), report: build(writes, "report"), remove: build(writes, "remove"),
		pause: build(writes, "pause"), command: build(writes, "command"), purge: build(writes, "purge"),

		enqueue: build(grows, "enqueue"), exchange: build(writes, "exchange"), growingExchange: build(grows, "exchange"),
		accountFor: build(writes, "account_for"), listen: build(writes, "listen"), roster: build(writes, "roster"),

		apply: build(grows, "apply"), advance: build(writes, "apply"), positions: build(writes, "positions"), forget: build(writes, "forget"),
		applyAndExchange: build(grows, "apply_and_exchange"),
		startResync:      build(writes, "start_resync"), continueResync: build(grows, "continue_resync"),

		regroup: build(writes, "regroup"), hold: build(writes, "hold"), setClock: build(writes, "set_clock"),
		maintain: build(writes, "maintain"), visitFields: build(writes, "visit_fields"),

		readHistory: build(reads, "read_history"), writeHistory: build(grows, "write_history"), trimHistory: build(writes, "write_history"),

		spec: build(reads, "spec"), listReports: build(reads, "list_reports"), missing: build(reads, "missing"),
		get: build(reads, "get"), list: build(reads, "list"), listGroups: build(reads, "list_groups"), stats: build(reads, "stats"),
	}
}

func readLua(name string) string {
	src, err := lua.ReadFile("lua/" + name + ".lua")
	if err != nil {
		panic(err) // The files are embedded.
	}
	return string(src)
}
