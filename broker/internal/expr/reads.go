package expr

import (
	"slices"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
)

// FieldsRead returns the steps of each path that a CEL expression follows from object or oldObject, as far
// as it names them by constants. It finds none in an invalid expression, or if a loop's variable hides an object.
func FieldsRead(source string) (paths [][]string) {
	env, err := eventEnv()
	if err != nil {
		return nil
	}
	parsed, issues := env.Parse(source)
	if issues.Err() != nil {
		return nil
	}
	isObject := func(name string) bool { return name == objectVar || name == oldObjectVar }
	for _, e := range ast.MatchDescendants(ast.NavigateAST(parsed.NativeRep()), ast.AllMatcher()) {
		if e.Kind() == ast.ComprehensionKind {
			if loop := e.AsComprehension(); isObject(loop.IterVar()) || isObject(loop.IterVar2()) || isObject(loop.AccuVar()) {
				return nil
			}
		}
		if e.Kind() != ast.IdentKind || !isObject(e.AsIdent()) {
			continue
		}
		if steps := selectedFrom(e); len(steps) > 0 && !slices.ContainsFunc(paths, func(known []string) bool { return slices.Equal(known, steps) }) {
			paths = append(paths, steps)
		}
	}
	return paths
}

// selectedFrom returns the fields that are selected from a value, one after the other.
func selectedFrom(value ast.NavigableExpr) []string {
	use, ok := value.Parent()
	if !ok {
		return nil
	}
	field := selectedField(use)
	if field == "" {
		return nil
	}
	return append([]string{field}, selectedFrom(use)...)
}

// selectedField returns the field that an expression selects by a constant name, as a.b and a["b"] do. For any other expression it returns "".
func selectedField(e ast.Expr) string {
	if e.Kind() == ast.SelectKind {
		return e.AsSelect().FieldName()
	}
	if call := e.AsCall(); slices.Contains([]string{operators.Index, operators.OptIndex, operators.OptSelect}, call.FunctionName()) {
		name, _ := call.Args()[1].AsLiteral().(types.String)
		return string(name)
	}
	return ""
}
