package expr

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/ext"
)

const (
	objectVar    = "object"
	oldObjectVar = "oldObject"

	// costLimit bounds one evaluation. Kubernetes uses the same figure.
	costLimit = 1_000_000
	// maxSourceBytes bounds the time that compiling takes.
	maxSourceBytes = 8 << 10
	maxErrorBytes  = 512
)

var (
	objectEnv = sync.OnceValues(func() (*cel.Env, error) { return newEnv(objectVar) })
	eventEnv  = sync.OnceValues(func() (*cel.Env, error) { return newEnv(objectVar, oldObjectVar) })
)

func newEnv(variables ...string) (*cel.Env, error) {
	options := []cel.EnvOption{
		cel.OptionalTypes(),
		cel.CrossTypeNumericComparisons(true),
		cel.ASTValidators(cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals(), cel.ValidateRegexLiterals()),
		ext.Strings(),
		ext.Lists(),
		ext.Sets(),
	}
	for _, name := range variables {
		options = append(options, cel.Variable(name, cel.DynType))
	}
	return cel.NewEnv(options...)
}

// program is a compiled expression, whatever it returns.
type program struct {
	source       string
	plan         cel.Program
	metadataOnly bool
}

// compile refuses an expression whose type is known not to fit; want says what would.
func compile(getEnv func() (*cel.Env, error), source, want string, fits func(*cel.Type) bool) (program, error) {
	switch {
	case strings.TrimSpace(source) == "":
		return program{}, fmt.Errorf("the expression is empty; write one that gives %s", want)
	case len(source) > maxSourceBytes:
		return program{}, fmt.Errorf("the expression has %d bytes; the limit is %d", len(source), maxSourceBytes)
	}
	env, err := getEnv()
	if err != nil {
		return program{}, fmt.Errorf("set up CEL: %w", err)
	}
	checked, issues := env.Compile(source)
	if found := issues.Errors(); len(found) > 0 {
		return program{}, compileError(found[0], env)
	}
	if t := checked.OutputType(); !fits(t) {
		return program{}, fmt.Errorf("the expression gives %s; it must give %s", cel.FormatCELType(t), want)
	}
	plan, err := env.Program(checked, cel.CostLimit(costLimit), cel.EvalOptions(cel.OptOptimize))
	if err != nil {
		return program{}, errors.New(printable(err.Error()))
	}
	return program{source: source, plan: plan, metadataOnly: readsOnlyMetadata(checked.NativeRep())}, nil
}

// compileError puts a CEL error on one line. Only the first is worth showing:
// the rest mostly follow from it.
func compileError(e *cel.Error, env *cel.Env) error {
	message := printable(strings.TrimSuffix(e.Message, " (in container '')"))
	if strings.HasPrefix(message, "undeclared reference") {
		if _, issues := env.Compile(oldObjectVar); issues.Err() == nil {
			message += "; the variables are object and oldObject"
		} else {
			message += "; the only variable here is object"
		}
	}
	if e.Location.Line() < 1 {
		return errors.New(message)
	}
	return fmt.Errorf("at %d:%d of the expression: %s", e.Location.Line(), e.Location.Column()+1, message)
}

// String returns the expression as it was written.
func (p *program) String() string { return p.source }

// MetadataOnly reports whether the expression is certain to read nothing but
// metadata, apiVersion and kind.
func (p *program) MetadataOnly() bool { return p.metadataOnly }

func (p *program) eval(object, oldObject map[string]any) (ref.Val, error) {
	value, _, err := p.plan.Eval(map[string]any{objectVar: orNull(object), oldObjectVar: orNull(oldObject)})
	if err != nil {
		return nil, errors.New(printable(err.Error()))
	}
	return value, nil
}

// orNull keeps a nil map from passing for an empty object.
func orNull(object map[string]any) any {
	if object == nil {
		return types.NullValue
	}
	return object
}

// readsOnlyMetadata holds when each use of an object selects a metadata field
// by a constant name, or compares the object with null. A loop variable that
// shadows an object counts as that object, which errs on the safe side.
func readsOnlyMetadata(checked *ast.AST) bool {
	for _, ident := range ast.MatchDescendants(ast.NavigateAST(checked), ast.KindMatcher(ast.IdentKind)) {
		if name := strings.TrimPrefix(ident.AsIdent(), "."); name != objectVar && name != oldObjectVar {
			continue
		}
		if parent, ok := ident.Parent(); !ok || !isMetadataUse(parent) {
			return false
		}
	}
	return true
}

// isMetadataUse judges an expression that has an object as a direct operand.
func isMetadataUse(use ast.Expr) bool {
	if use.Kind() == ast.SelectKind {
		return isMetadata(use.AsSelect().FieldName())
	}
	if use.Kind() != ast.CallKind {
		return false
	}
	args := use.AsCall().Args()
	switch use.AsCall().FunctionName() {
	case operators.Index, operators.OptIndex, operators.OptSelect:
		field, ok := args[1].AsLiteral().(types.String)
		return ok && isMetadata(string(field))
	case operators.Equals, operators.NotEquals:
		return args[0].AsLiteral() == types.NullValue || args[1].AsLiteral() == types.NullValue
	default:
		return false
	}
}

// printable bounds and escapes a message from CEL, which may repeat text from
// the expression or the object.
func printable(message string) string {
	var b strings.Builder
	for _, r := range message {
		switch {
		case b.Len() >= maxErrorBytes:
			return b.String() + "..."
		case strconv.IsPrint(r):
			b.WriteRune(r)
		default:
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}
