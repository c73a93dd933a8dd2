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
	"cel.dev/cel-go/interpreter"
)

const (
	objectVar    = "object"
	oldObjectVar = "oldObject"

	// meterVar is how the nodes of a plan find the evaluation's meter. No expression can spell it.
	meterVar = "@meter"

	// costLimit bounds CEL's own cost of one evaluation. Kubernetes uses the same figure.
	costLimit = 1_000_000
	// maxSourceBytes bounds the time that parsing takes.
	maxSourceBytes = 8 << 10
	maxErrorBytes  = 512

	patternsTooLarge = "the expression's regular expressions are too large to compile"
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
	limit        effort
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
	checked, err := check(env, source)
	if err != nil {
		return program{}, err
	}
	if t := checked.OutputType(); !fits(t) {
		return program{}, fmt.Errorf("the expression gives %s; it must give %s", cel.FormatCELType(t), want)
	}
	p := program{source: source, limit: evalLimit, metadataOnly: readsOnlyMetadata(checked.NativeRep())}
	markOperands(checked.NativeRep())
	compiling := &meter{limit: compileLimit}
	bounded := cel.CustomDecoratorV2(func(node interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
		return planNode(compiling, node)
	})
	if stopped := run(func() {
		p.plan, err = env.Program(checked, bounded, cel.CostLimit(costLimit), cel.EvalOptions(cel.OptOptimize))
	}); stopped != nil {
		return program{}, fmt.Errorf("%s: %w", patternsTooLarge, stopped)
	}
	if err != nil {
		return program{}, errors.New(printable(err.Error()))
	}
	return p, nil
}

// check parses an expression, and checks its types if that can be done within bounds.
func check(env *cel.Env, source string) (*cel.Ast, error) {
	parsed, issues := env.Parse(source)
	if found := issues.Errors(); len(found) > 0 {
		return nil, compileError(found[0], env)
	}
	if err := boundTypes(env, parsed.NativeRep()); err != nil {
		return nil, err
	}
	if err := run(func() { countLiteralPatterns(&meter{limit: compileLimit}, parsed.NativeRep().Expr()) }); err != nil {
		return nil, fmt.Errorf("%s: %w", patternsTooLarge, err)
	}
	checked, issues := env.Check(parsed)
	if found := issues.Errors(); len(found) > 0 {
		return nil, compileError(found[0], env)
	}
	return checked, nil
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
	vars := p.newEvaluation(object, oldObject)
	value, _, err := p.plan.Eval(vars)
	if _, isBool := value.(types.Bool); err == nil && !isBool {
		// The result is about to become keys, and may hold one long string a million times.
		err = run(func() { vars.meter.convert(value) })
	}
	if cancelled, ok := errors.AsType[interpreter.EvalCancelledError](err); ok && strings.HasSuffix(cancelled.Message, "actual cost limit exceeded") {
		return nil, fmt.Errorf("%w: the limit is %d", err, costLimit)
	}
	if err != nil {
		return nil, errors.New(printable(err.Error()))
	}
	return value, nil
}

// evaluation holds the variables of one evaluation. It is a cel.Activation.
type evaluation struct {
	object, oldObject any
	meter             meter
}

func (p *program) newEvaluation(object, oldObject map[string]any) *evaluation {
	return &evaluation{object: orNull(object), oldObject: orNull(oldObject), meter: meter{limit: p.limit}}
}

func (e *evaluation) ResolveName(name string) (any, bool) {
	switch name {
	case meterVar:
		return &e.meter, true
	case objectVar:
		return e.object, true
	case oldObjectVar:
		return e.oldObject, true
	}
	return nil, false
}

func (*evaluation) Parent() cel.Activation { return nil }

func meterOf(frame *interpreter.ExecutionFrame) *meter {
	if m, ok := frame.ResolveName(meterVar); ok {
		return m.(*meter)
	}
	// CEL's optimizer is converting a constant, as in duration('1h'), before there is an evaluation.
	return &meter{limit: compileLimit}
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
	if call := use.AsCall(); call.FunctionName() == operators.Equals || call.FunctionName() == operators.NotEquals {
		return call.Args()[0].AsLiteral() == types.NullValue || call.Args()[1].AsLiteral() == types.NullValue
	}
	return isMetadata(selectedField(use))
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
