package docs

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/syntax"
)

var (
	ours = regexp.MustCompile(`^(\w+=\S* )*(bin/)?(reconqd?|make) `)
	// notation is how a synopsis marks what is optional, or a choice.
	notation    = regexp.MustCompile(`[\[\]]|\b\|\w+`)
	placeholder = regexp.MustCompile(`^[A-Z.]+$`)

	helpEntry = regexp.MustCompile(`(?m)^  ([a-z][a-z0-9-]*) +[A-Z]`)
	helpFlag  = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[a-z0-9-]+)( \S+)?  `)
	// helpProse is the part of a command's help that lists neither commands nor flags.
	helpProse = regexp.MustCompile(`(?s)^.*?Usage:\n.*?\n\n|Examples:\n.*?\n\n`)
)

// goVariables reach the go command through make.
var goVariables = []string{"GOOS", "GOARCH"}

// usage is what a command's help lists.
type usage struct {
	subcommands map[string]bool
	// takesValue has an entry for each flag.
	takesValue map[string]bool
}

// commands checks command lines against what the programs say of themselves.
type commands struct {
	programs map[string]string
	usages   map[string]usage
	// buildFiles is the text of the Makefile and its scripts.
	buildFiles string
}

func newCommands(t *testing.T) *commands {
	t.Helper()
	c := &commands{programs: programs(t), usages: map[string]usage{}, buildFiles: read(t, "Makefile")}
	c.programs["make"] = "make"
	scripts, err := filepath.Glob(filepath.Join(root, "integration/scripts/*.sh"))
	must(t, err)
	for _, script := range scripts {
		c.buildFiles += read(t, "integration/scripts/"+filepath.Base(script))
	}
	return c
}

func (c *commands) usage(t *testing.T, program string, args ...string) usage {
	t.Helper()
	id := fmt.Sprint(program, args)
	if u, ok := c.usages[id]; ok {
		return u
	}
	help, err := run(t, c.programs[program], args...)
	must(t, err)
	help = helpProse.ReplaceAllString(help, "")
	u := usage{map[string]bool{}, map[string]bool{}}
	for _, m := range helpEntry.FindAllStringSubmatch(help, -1) {
		u.subcommands[m[1]] = true
	}
	for _, m := range helpFlag.FindAllStringSubmatch(help, -1) {
		u.takesValue[m[2]], u.takesValue[cmp.Or(m[1], m[2])] = m[3] != "", m[3] != ""
	}
	c.usages[id] = u
	return u
}

func (c *commands) checkInline(t *testing.T, p piece) error {
	if !ours.MatchString(p.text) {
		return nil
	}
	p.text = notation.ReplaceAllString(p.text, "")
	return c.checkScript(t, p)
}

// checkSession checks the lines of a terminal session that follow a prompt.
func (c *commands) checkSession(t *testing.T, p piece) error {
	var script string
	for line := range strings.Lines(p.text) {
		if command, ok := strings.CutPrefix(line, "$ "); ok {
			script += command
		}
	}
	if script == "" {
		return errors.New("a console block has no line that starts with a prompt")
	}
	p.text = script
	return c.checkScript(t, p)
}

func (c *commands) checkScript(t *testing.T, p piece) (mistakes error) {
	script, err := syntax.NewParser().Parse(strings.NewReader(p.text), "")
	if err != nil {
		return err
	}
	syntax.Walk(script, func(n syntax.Node) bool {
		call, ok := n.(*syntax.CallExpr)
		if !ok || len(call.Args) == 0 {
			return true
		}
		var args []string
		for _, word := range call.Args[1:] {
			args = append(args, p.text[word.Pos().Offset():word.End().Offset()])
		}
		switch program := path.Base(call.Args[0].Lit()); program {
		case "reconq", "reconqd":
			mistakes = errors.Join(mistakes, c.checkCall(t, program, args))
		case "make":
			mistakes = errors.Join(mistakes, c.checkMake(t, args))
		}
		return true
	})
	return mistakes
}

func (c *commands) checkCall(t *testing.T, program string, args []string) error {
	var subcommand []string
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		u := c.usage(t, program, append(subcommand, "--help")...)
		command := strings.Join(append([]string{program}, subcommand...), " ")
		switch arg := args[i]; {
		case len(arg) > 1 && arg[0] == '-':
			flag, _, hasValue := strings.Cut(arg, "=")
			takesValue, ok := u.takesValue[flag]
			if !ok {
				return fmt.Errorf("%s has no flag %s", command, flag)
			}
			if takesValue && !hasValue {
				i++
			}
		case u.subcommands[arg]:
			subcommand = append(subcommand, arg)
		case len(u.subcommands) > 0 && !placeholder.MatchString(arg):
			return fmt.Errorf("%s has no command %s", command, arg)
		}
	}
	return nil
}

func (c *commands) checkMake(t *testing.T, args []string) error {
	for _, arg := range args {
		if name, _, isVariable := strings.Cut(arg, "="); isVariable {
			if !slices.Contains(goVariables, name) && !regexp.MustCompile(`\$[({]?`+regexp.QuoteMeta(name)+`\b`).MatchString(c.buildFiles) {
				return fmt.Errorf("neither the Makefile nor its scripts read %s", name)
			}
		} else if !c.usage(t, "make", "help").subcommands[arg] {
			return fmt.Errorf("make has no target %s", arg)
		}
	}
	return nil
}
