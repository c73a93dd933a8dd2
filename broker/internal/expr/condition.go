package expr

import (
	"fmt"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
)

// Condition is a CEL expression that gives a bool.
type Condition struct{ program }

// CompileCondition compiles a trigger's condition, over object and oldObject.
func CompileCondition(source string) (*Condition, error) { return compileCondition(eventEnv, source) }

// CompileCheck compiles a requirement's condition, over object alone.
func CompileCheck(source string) (*Condition, error) { return compileCondition(objectEnv, source) }

func compileCondition(env func() (*cel.Env, error), source string) (*Condition, error) {
	p, err := compile(env, source, "a bool", func(t *cel.Type) bool {
		return t.Kind() == types.BoolKind || t.Kind() == types.DynKind
	})
	if err != nil {
		return nil, err
	}
	return &Condition{p}, nil
}

// Eval evaluates the condition. A nil oldObject is null; a check ignores it.
func (c *Condition) Eval(object, oldObject map[string]any) (bool, error) {
	value, err := c.eval(object, oldObject)
	if err != nil {
		return false, err
	}
	result, ok := value.(types.Bool)
	if !ok {
		return false, fmt.Errorf("the expression gave %s, not a bool", value.Type().TypeName())
	}
	return bool(result), nil
}
