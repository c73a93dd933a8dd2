package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"slices"

	"golang.org/x/exp/apidiff"
)

// breaks lists what could stop a user of the released outline from compiling with
// the current one, which is empty if the package is gone.
func breaks(path, released, current string, imports types.Importer) ([]string, error) {
	if current == "" {
		return []string{"the package was removed"}, nil
	}
	after, err := compile(path, current, imports)
	if err != nil {
		return nil, fmt.Errorf("the outline of %s: %w", path, err)
	}
	before, err := compile(path, released, imports)
	if err != nil {
		return []string{fmt.Sprintf("the released API names something that is gone: %v", err)}, nil
	}
	var found []string
	for _, change := range apidiff.Changes(before, after).Changes {
		if !change.Compatible {
			found = append(found, change.Message)
		}
	}
	slices.Sort(found)
	return found, nil
}

func compile(path, text string, imports types.Importer) (*types.Package, error) {
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, "outline", text, parser.SkipObjectResolution)
	if err != nil {
		return nil, err
	}
	config := types.Config{Importer: imports, IgnoreFuncBodies: true}
	return config.Check(path, positions, []*ast.File{file}, nil)
}
