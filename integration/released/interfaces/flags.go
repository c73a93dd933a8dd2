package main

import (
	"context"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	flagLine     = regexp.MustCompile(`^ +(?:(-\w), )?(--[\w-]+)(?: (\S+))?  +(.*)$`)
	flagDefault  = regexp.MustCompile(`\(default (.*)\)$`)
	flagVariable = regexp.MustCompile(`\[\$(\w+)\]`)
	// Help shows either a flag's type or a word for people, such as "file", which may change.
	flagType = regexp.MustCompile(`^(u?int\d*|float\d*|duration)s?$`)
)

// describeFlags adds the flags of a command and of all its subcommands, as --help shows them.
func describeFlags(ctx context.Context, d description, program string, command ...string) error {
	help, err := outputOf(ctx, program, slices.Concat(command, []string{"--help"})...)
	if err != nil {
		return err
	}
	name := strings.Join(slices.Concat([]string{filepath.Base(program)}, command), " ")
	for _, subcommand := range describeHelp(d, name, help) {
		if err := describeFlags(ctx, d, program, slices.Concat(command, []string{subcommand})...); err != nil {
			return err
		}
	}
	return nil
}

// describeHelp adds the flags in one command's help, and returns the names of its subcommands.
func describeHelp(d description, command, help string) (subcommands []string) {
	d.add(command, "command")
	var section string
	for line := range strings.SplitSeq(help, "\n") {
		switch {
		case !strings.HasPrefix(line, " "):
			section = line
		case section == "Available Commands:":
			if name, _, _ := strings.Cut(strings.TrimSpace(line), " "); name != "help" {
				subcommands = append(subcommands, name)
			}
		case section == "Flags:" || section == "Global Flags:":
			if m := flagLine.FindStringSubmatch(line); m != nil && m[2] != "--help" {
				describeFlag(d, command+" "+m[2], m[1], m[3], m[4])
			}
		}
	}
	return subcommands
}

func describeFlag(d description, subject, shorthand, argument, usage string) {
	value := "text"
	if argument == "" {
		value = "bool"
	} else if flagType.MatchString(argument) {
		value = argument
	}
	if m := flagDefault.FindStringSubmatch(usage); m != nil {
		value += ", default " + m[1]
	}
	d.add(subject, value)
	if shorthand != "" {
		d.add(subject+" shorthand", shorthand)
	}
	if m := flagVariable.FindStringSubmatch(usage); m != nil {
		d.add(subject+" variable", m[1])
	}
}
